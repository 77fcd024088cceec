/* line_costs.h: sums costs by line of the user's source, so that a finding can point at the costliest. */
#pragma once

#include "diagnose/context.h"

typedef struct {
    hs_scope_id scope; /* The first scope that was added for the line; HS_NONE for costs without a line. */
    int64_t count, ns;
    double share; /* Of the run. */
} hs_line_cost;

/* Zero-initialise it. */
typedef struct {
    hs_line_cost all, lines[32];
    size_t len;
} hs_line_costs;

/* Adds one event's cost to the innermost line around `scope`, which may be HS_NONE. A trace cannot tell the
 * user's lines from a library's, so all its costs go to one entry without a line. */
void hs_line_costs_add(hs_line_costs *costs, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share);
/* Sorts the lines by share and then by time, the costliest first, and returns the first. Its scope is HS_NONE
 * if nothing was added. */
hs_line_cost hs_line_costs_top(hs_line_costs *costs);
/* Sorts the lines, points `finding` at the costliest, and relates up to two more that each have a fifth of
 * the total share. */
void hs_line_costs_locate(hs_line_costs *costs, const hs_rule_context *c, hs_finding *finding);
/* Sums the stall events of that kind which begin after the first step and before the last whole step ends. */
hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_episode_kind kind);

/* Among the scopes that `chosen` marks, finds the line with the most self time, summed over all call paths.
 * Returns a scope of that line, or HS_NONE. `function_ns` gets the self time of all chosen lines in that
 * line's function. Clears `*ok` if out of memory. */
hs_scope_id hs_line_costs_hottest(const hs_rule_context *c, const bool *chosen, int64_t *function_ns,
                                  bool *ok);
