/* cost_diff.h: matches the cost rows of two runs, and gives each row's change. Rows are matched by name. A
 * line is matched by its function and its text, so that it is found after it has moved; failing that, as for
 * an edited line, by its offset in the function. */
#pragma once

#include "compare/runs/step_costs.h"

typedef struct {
    const hs_cost_row *row;     /* The second run's row if it has one, else the first's. */
    hs_self_cost before, after; /* Zero for a run that lacks the row. */
    bool is_new, is_gone;
} hs_cost_delta;

typedef HS_VEC(hs_cost_delta) hs_cost_deltas;

/* Fills empty `deltas`, which borrow the rows. To make the runs comparable, the second one's costs are
 * divided by `batch_ratio`, and its host times by `machine_ratio` too. False if out of memory. */
HS_MUST_USE bool hs_cost_deltas_find(hs_cost_deltas *deltas, const hs_cost_rows *before,
                                     const hs_cost_rows *after, double batch_ratio, double machine_ratio);
/* Whether the row's time changed more on the GPU than on the host. */
bool hs_cost_delta_is_on_device(const hs_cost_delta *delta);
/* Returns the change in time on the GPU or on the host, whichever is larger in size. */
double hs_cost_delta_ns(const hs_cost_delta *delta);
/* Sorts the largest increase first if `direction` is 1, the largest decrease if -1, and the largest of either
 * if 0. */
void hs_cost_deltas_sort(hs_cost_deltas *deltas, int direction);
