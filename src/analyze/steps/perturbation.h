/* perturbation.h: what compiling, other profilers and waiting for other ranks did to each step; and the clock
 * that steps are timed by. */
#pragma once

#include "analyze/steps/steps.h"

/* When the job's GPU reached what the host did at `ns`; `ns` itself for a job without one. Times must be
 * asked for in order, with one `*cursor` that starts at 0. */
static inline int64_t hs_device_time(const hs_profile *p, size_t *cursor, int64_t ns) {
    while (*cursor + 1 < p->lags.len && p->lags.at[*cursor + 1].time_ns <= ns)
        ++*cursor;
    return p->lags.len ? ns + p->lags.at[*cursor].lag_ns : ns;
}

/* Fills each step's `wait_ns` and `upset`. */
void hs_episodes_charge(const hs_profile *p, hs_steps *steps);
