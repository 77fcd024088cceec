/* line_costs.h: sums costs by line of the user's source, so that a finding can point at the costliest. */
#pragma once

#include "diagnose/context.h"

typedef struct {
    hs_scope_id scope; /* The first scope that was added for the line; HS_NONE for costs without a line. */
    int64_t count, ns;
    double share; /* Of the run. */
} hs_line_cost;

/* Owns the memory of every hs_line_costs that is filled under one context, so that rules need not free those
 * or check each addition. Zero-initialise it. */
typedef struct hs_line_costs_pool {
    struct hs_line_table *tables; /* A linked list. */
    bool failed;                  /* An allocation failed, so some sums lack lines. */
} hs_line_costs_pool;

/* Frees the lines of every hs_line_costs in the pool, and leaves the pool ready for more. False if an
 * allocation has failed, in which case whatever was worked out from those costs must be discarded. */
HS_MUST_USE bool hs_line_costs_pool_release(hs_line_costs_pool *pool);

/* Zero-initialise it, add all costs, and only then sort. It holds any number of lines, and is valid until the
 * running rule returns. Its memory is the pool's, so after a copy, add only to one of the two. */
typedef struct {
    hs_line_cost all;
    hs_line_cost *lines; /* In the order of their first costs, until sorted. NULL if there are none. */
    size_t len;
    bool is_sorted;
    struct hs_line_table *table; /* Private. */
} hs_line_costs;

/* Adds one event's cost to the innermost line around `scope`, which may be HS_NONE. A trace cannot tell the
 * user's lines from a library's, so all its costs go to one entry without a line. */
void hs_line_costs_add(hs_line_costs *costs, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share);
/* Likewise adds a whole line of another hs_line_costs. */
void hs_line_costs_add_line(hs_line_costs *costs, const hs_rule_context *c, hs_line_cost cost);
/* Returns the entry for the same line as `cost`, which is from another hs_line_costs; or NULL. `costs` must
 * not be sorted. */
const hs_line_cost *hs_line_costs_find(const hs_line_costs *costs, const hs_rule_context *c,
                                       hs_line_cost cost);
/* Sorts the lines by share and then by time, the costliest first, and returns the first. Its scope is HS_NONE
 * if nothing was added. */
hs_line_cost hs_line_costs_top(hs_line_costs *costs);
/* Sorts the lines, points `finding` at the costliest, and relates up to two more that each have a fifth of
 * the total share. */
void hs_line_costs_locate(hs_line_costs *costs, const hs_rule_context *c, hs_finding *finding);
/* Sums the stall events of that kind which begin after the first step and before the last whole step ends. */
hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_stall_kind kind);
/* Marks the lines as explained, so that later rules leave them out. */
void hs_line_costs_claim(const hs_line_costs *costs, hs_rule_context *c);

/* Among the scopes that `chosen` marks, finds the line with the most self time, summed over all call paths.
 * Returns a scope of that line, or HS_NONE. `function_ns` gets the self time of all chosen lines in that
 * line's function. Clears `*ok` if out of memory. */
hs_scope_id hs_line_costs_hottest(const hs_rule_context *c, const bool *chosen, int64_t *function_ns,
                                  bool *ok);
