#include "analyze/steps/gpu_clock.h"

int64_t hs_gpu_clock_dur_ns(const hs_profile *p, int64_t start_ns, int64_t dur_ns) {
    const hs_gpu_queue_delay *marks = p->queue_delays.at;
    size_t len = p->queue_delays.len;
    size_t until_start = hs_count_until(marks, len, sizeof *marks, start_ns);
    size_t before_end = hs_count_until(marks, len, sizeof *marks, start_ns + dur_ns - 1);
    if (!until_start || before_end == len)
        return dur_ns;
    const hs_gpu_queue_delay *from = &marks[until_start - 1], *to = &marks[before_end];
    return hs_max(0, to->time_ns + to->delay_ns - (from->time_ns + from->delay_ns));
}
