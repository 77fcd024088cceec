/* rank_costs.h: one rank's costliest lines and its collectives, for the rules that compare ranks. The struct
 * has a fixed size, so a report can keep one for each rank after the profiles are freed. */
#pragma once

#include "diagnose/context.h"

/* Counts and times are for the mean step. */
typedef struct {
    /* The costliest lines, without their waits for other ranks. Only for a recording of several ranks. */
    struct {
        hs_location location;
        int64_t ns;
    } lines[16];
    hs_location collectives_at;  /* The line that starts most of the rank's collectives. */
    hs_location batch_at;        /* The line that chooses the rank's share of the data. */
    int64_t phase_ns[HS_PHASES]; /* Without the waits for other ranks, if those were recorded. */
    double collectives;
    double not_computing_share; /* See hs_cost_not_computing_share. */
    double backwards; /* Backward passes that start collectives; over 1 for accumulation without no_sync(). */
    bool collectives_in_backward; /* Most collectives start inside a backward pass. */
    int64_t profiled_steps;
} hs_rank_costs;

/* Measures the context's rank. The locations borrow from the profile. */
hs_rank_costs hs_rank_costs_of(const hs_rule_context *c);
