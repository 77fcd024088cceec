/* rank_costs.h: what the rules that compare ranks need to know of each, beyond its steps. Its size is fixed.
 */
#pragma once

#include "diagnose/finding.h"

struct hs_rule_context;

/* Counts and times are for the mean step. */
typedef struct {
    struct {
        hs_place place;
        int64_t ns;
    } lines[16];                 /* The costliest, without their waits for other ranks. */
    hs_place collectives_at;     /* The line that starts most of its collectives. */
    hs_place batch_at;           /* Where its share of the data is chosen. */
    int64_t phase_ns[HS_PHASES]; /* Likewise without the waits, where those were recorded. */
    double collectives, backwards;
    bool collectives_in_backward;
    int64_t profiled_steps; /* By the profiler. */
} hs_rank_costs;

hs_rank_costs hs_rank_costs_of(const struct hs_rule_context *c);
