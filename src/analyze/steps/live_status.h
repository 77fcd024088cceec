/* live_status.h: how a recorded process was doing when it was last heard of. */
#pragma once

#include "analyze/steps/steps.h"

typedef struct {
    hs_series recent;                       /* Of the latest steps that count in timings. */
    int64_t step_trend_ns[HS_TREND_POINTS]; /* The mean step in each of some equal parts of the run. */
    size_t trend_len;
    int64_t last_pass_ns; /* When a pass or an update last ended; else when the process began. */
    /* If it has stalled since then, where. The texts are borrowed; `phase` is NULL if it has not. */
    const char *phase, *file, *function, *source;
    uint32_t line;
    int64_t stalled_ns;
} hs_pulse;

hs_pulse hs_pulse_of(const hs_profile *p, const hs_steps *steps);

/* Whether that long without a pass is more than a slow step would explain. */
static inline bool hs_is_stalled(const hs_pulse *pulse, int64_t quiet_ns) {
    return pulse->phase && quiet_ns >= 2 * HS_SECOND && quiet_ns / 3 >= pulse->recent.median_ns;
}
