/* attribution.h: joins operators, kernels and allocations to the user's lines and modules, by time. Backward
 * work goes to the scope of the forward operator that caused it. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->scope` and `a->costs`. */
HS_MUST_USE bool hs_attribute(hs_analysis *a);
hs_scope_id hs_allocation_scope(const hs_analysis *a, hs_row allocation);

/* Where the user's code was as an event began, whatever caused the event. */
hs_scope_id hs_timeline_scope(const hs_analysis *a, hs_row row);
/* The index of the first segment that ends after `ns`. */
size_t hs_segment_at(const hs_profile *profile, int64_t ns);
/* How much of [start, end) lies in a segment. */
int64_t hs_segment_overlap(const hs_profile *profile, size_t segment, int64_t start_ns, int64_t end_ns);
/* `scope`, or the nearest one around it, of that kind. HS_NONE if there is none. */
hs_scope_id hs_scope_nearest(const hs_profile *profile, hs_scope_id scope, hs_scope_kind kind);
bool hs_scope_within(const hs_profile *profile, hs_scope_id scope, hs_scope_id outer);
/* Whether `scope`, or one around it, is on those lines of a file. */
bool hs_scope_under_lines(const hs_profile *profile, hs_scope_id scope, hs_str file, uint32_t first,
                          uint32_t last);
void hs_cost_add(hs_cost *sum, const hs_cost *cost);
/* Each scope's cost with those inside it. The caller frees it. NULL for lack of memory. */
hs_cost *hs_costs_inclusive(const hs_analysis *a);
