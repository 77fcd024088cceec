#include "analyze/resources/cpu_contention.h"

#include <math.h>

/* A timing of more than this many times the best was interrupted. */
enum { SLOWEST = 3 };
/* Even in a virtual machine; the rest of the time in the kernel went on something else. */
#define DEAREST_FAULT_NS 5000.0

hs_thread_time hs_thread_time_of(const hs_profile *p) {
    int64_t ran_ns = 0, queued_ns = 0, wall_ns = 0;
    for (size_t i = 1; i < p->heap.len; i++) {
        const hs_level *level = &p->heap.at[i];
        if (hs_windows_until(p, level->time_ns) != hs_windows_until(p, level[-1].time_ns))
            continue;
        ran_ns += hs_max(0, level->ran_ns - level[-1].ran_ns);
        queued_ns += hs_max(0, level->queued_ns - level[-1].queued_ns);
        wall_ns += level->time_ns - level[-1].time_ns;
    }
    return (hs_thread_time){fmin(1, hs_share(ran_ns, wall_ns)), fmin(1, hs_share(queued_ns, wall_ns))};
}

double hs_faulting_share(const hs_profile *p) {
    double kernel_ns = 0, faults = 0, wall_ns = 0;
    for (size_t i = 1; i < p->yardsticks.len; i++) {
        const hs_yardstick *y = &p->yardsticks.at[i];
        if (hs_windows_until(p, y->time_ns) != hs_windows_until(p, y[-1].time_ns) ||
            y->kernel_ns < y[-1].kernel_ns)
            continue;
        kernel_ns += (double)(y->kernel_ns - y[-1].kernel_ns);
        faults += y->faults - y[-1].faults;
        wall_ns += (double)(y->time_ns - y[-1].time_ns);
    }
    return wall_ns > 0 ? fmin(kernel_ns, faults * DEAREST_FAULT_NS) / wall_ns : 0;
}

int64_t hs_yardstick_best(const hs_profile *p) {
    int64_t best_ns = p->yardsticks.len ? INT64_MAX : 0;
    for (size_t i = 0; i < p->yardsticks.len; i++)
        best_ns = hs_min(best_ns, p->yardsticks.at[i].dur_ns);
    return best_ns;
}

double hs_yardstick_mean(const hs_profile *p, int64_t from_ns, int64_t until_ns) {
    int64_t best_ns = hs_yardstick_best(p), total_ns = 0, count = 0;
    for (const hs_yardstick *y = p->yardsticks.at; y != hs_vec_end(&p->yardsticks); y++) {
        if (y->time_ns > from_ns && y->time_ns <= until_ns && y->dur_ns <= SLOWEST * best_ns) {
            total_ns += y->dur_ns;
            count++;
        }
    }
    return hs_share(total_ns, count);
}
