/* step_costs.h: what each line, module, operator and kernel costs in the mean step of a series. The costs own
 * their text, so they outlive the profile and can be compared with another run's. */
#pragma once

#include "analyze/analysis.h"

/* What the costs are broken down by. */
typedef enum {
    HS_COST_OF_LINES,
    HS_COST_OF_MODULES,
    HS_COST_OF_OPS,
    HS_COST_OF_KERNELS,
    HS_COST_DIMENSIONS
} hs_cost_dimension;

/* Self cost in one step: without nested lines, modules or operators. A line's or a module's includes the
 * backward work that it caused. */
typedef struct {
    double cpu_ns, device_ns, calls;
    double bytes; /* Allocated; only for lines and modules. */
    double share; /* A line's share of the whole run, as `hotstep top` gives it. */
} hs_self_cost;

typedef struct {
    const char *name;          /* For a line, its function's name. */
    const char *file, *source; /* Empty unless the row is a line. `source` has no indentation. */
    uint32_t line;
    uint32_t first_line; /* Of the line's function. */
    hs_self_cost cost;
} hs_cost_row;

typedef HS_VEC(hs_cost_row) hs_cost_rows;

/* Zero-initialise it. */
typedef struct {
    hs_cost_rows rows[HS_COST_DIMENSIONS];
    double weight; /* Multiplies a total over the series' windows to give the amount in one step. */
    hs_strings strings;
} hs_step_costs;

/* Fills empty `costs` for the series `id`. False if out of memory; free `costs` either way. */
HS_MUST_USE bool hs_step_costs_fill(hs_step_costs *costs, const hs_analysis *a, hs_series_id id);
/* Leaves `costs` empty, and ready to be filled again. */
void hs_step_costs_free(hs_step_costs *costs);
