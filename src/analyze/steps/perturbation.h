/* perturbation.h: finds the steps whose times are not typical, because of compiling, a profiler or a wait for
 * other ranks. It also has the conversion to the GPU's clock, by which phases are timed. */
#pragma once

#include "analyze/steps/steps.h"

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

/* Fills each step's `wait_ns` and its perturbation, except for warm-up, which step_stats.c marks. */
void hs_perturbation_mark_steps(const hs_profile *p, hs_steps *steps);
