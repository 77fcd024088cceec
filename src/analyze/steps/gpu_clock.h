/* gpu_clock.h: from the host's clock to the GPU's. A recording has a CUDA event at each end of every span and
 * stall event, so it knows when the GPU got to the work that was queued at those moments. */
#pragma once

#include "profile/profile.h"

/* The time at which the GPU reached the work that the host queued at `host_ns`, give or take a constant. For
 * a job without GPU timings it is `host_ns`. Ask for times in ascending order, with one `*cursor` that starts
 * at 0. */
static inline int64_t hs_gpu_clock_ns(const hs_profile *p, size_t *cursor, int64_t host_ns) {
    if (!p->queue_delays.len)
        return host_ns;
    while (*cursor + 1 < p->queue_delays.len && p->queue_delays.at[*cursor + 1].time_ns <= host_ns)
        *cursor += 1;
    return host_ns + p->queue_delays.at[*cursor].delay_ns;
}

/* How long the GPU took from the last event at or before `start_ns` to the first at or after the end of
 * `dur_ns`. Without such events it is `dur_ns`. A binary search. */
int64_t hs_gpu_clock_dur_ns(const hs_profile *p, int64_t start_ns, int64_t dur_ns);

/* How much of `dur_ns` of the host's work, begun at `start_ns`, the GPU can have waited for. The rest was
 * hidden behind queued kernels, or was a wait for them. That is exact for a span or a stall event that
 * launches nothing, and an upper bound otherwise. */
static inline int64_t hs_gpu_clock_exposed_ns(const hs_profile *p, int64_t start_ns, int64_t dur_ns) {
    return hs_min(dur_ns, hs_gpu_clock_dur_ns(p, start_ns, dur_ns));
}
