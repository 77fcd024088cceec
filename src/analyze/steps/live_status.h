/* live_status.h: the latest progress of a recorded process, which may still be running: its recent step
 * times, and where it hangs, if it does. */
#pragma once

#include "analyze/steps/steps.h"

typedef struct {
    hs_step_stats recent; /* Timings of the last 50 timed training steps. `count` is that of the whole run. */
    int64_t step_trend_ns[HS_TREND_POINTS]; /* The mean step time in each of `trend_len` parts of the run. */
    size_t trend_len;
    int64_t last_pass_ns; /* When the last pass, update or mark ended; else when the process began. */

    /* Where the watchdog found the process, if it has made no progress since `last_pass_ns`. The texts are
     * borrowed from the profile. */
    const char *phase; /* What it was doing, in words; NULL if the watchdog found no hang. */
    const char *file;  /* NULL if the line is unknown. */
    const char *function, *source;
    uint32_t line;
    int64_t hung_ns; /* From `last_pass_ns` until it was last known to be alive. */
} hs_live_status;

hs_live_status hs_live_status_of(const hs_profile *p, const hs_steps *steps);

/* Whether the watchdog found a hang, and `quiet_ns` without progress is more than a slow step would explain:
 * at least two seconds, and at least three median steps. */
static inline bool hs_is_hung(const hs_live_status *status, int64_t quiet_ns) {
    return status->phase && quiet_ns >= 2 * HS_SECOND && quiet_ns / 3 >= status->recent.median_ns;
}
