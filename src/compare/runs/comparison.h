/* comparison.h: the result of `hotstep diff`: how step times, costs, memory and findings differ between two
 * sides, each of one or more runs. Step and phase times are means over a side's runs. Costs, memory and
 * findings are its median run's. */
#pragma once

#include "compare/runs/cost_diff.h"
#include "compare/runs/diff_side.h"

/* How one series of steps changed. */
typedef struct {
    bool exists; /* Every run has the series. If not, the other fields are empty. */
    hs_step_change change;
    int direction; /* 1 if it is slower beyond the noise, -1 if faster, else 0. */
    hs_cost_deltas deltas[HS_COST_DIMENSIONS];
} hs_series_diff;

typedef HS_VEC(const hs_finding *) hs_finding_refs;

/* Zero-initialise it, read both sides, and then finish it. */
typedef struct {
    hs_diff_side sides[HS_SIDES];
    hs_series_diff series[HS_SERIES_COUNT];
    hs_finding_refs unmatched[HS_SIDES]; /* The findings that the other side does not have. */
    hs_strings strings;                  /* Holds the warnings, and nothing else. */
    HS_VEC(const char *) warnings;
} hs_comparison;

/* Compares the series, matches the findings, and collects the warnings. */
hs_status hs_comparison_finish(hs_comparison *c, hs_error *err);
/* Returns a phase's time on both sides, in `before.cpu_ns` and `after.cpu_ns`. `row` is NULL. */
hs_cost_delta hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase);
/* Returns the share by which a training step is slower, or the share that slower evaluation adds to the run,
 * whichever is more. A change within the noise counts as 0. */
double hs_comparison_slowdown(const hs_comparison *c);
void hs_comparison_free(hs_comparison *c);
