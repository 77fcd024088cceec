/* rank_costs.h: what the rules that compare ranks need to know of each, beyond its steps. Its size is fixed.
 */
#pragma once

#include "diagnose/finding.h"

struct hs_case;

/* Counts and times are for the mean step. */
typedef struct {
    struct {
        hs_place place;
        int64_t ns;
    } lines[16];                 /* The costliest, without their waits for other ranks. */
    hs_place sends_at;           /* The line that starts most of its collectives. */
    hs_place batch_at;           /* Where its share of the data is chosen. */
    int64_t phase_ns[HS_PHASES]; /* Likewise without the waits, where those were recorded. */
    double collectives, backwards;
    bool sends_in_backward;
    int64_t seen_steps; /* By the profiler. */
} hs_conduct;

hs_conduct hs_conduct_of(const struct hs_case *c);
