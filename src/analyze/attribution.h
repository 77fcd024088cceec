/* attribution.h: charges operators, kernels and allocations to the user's lines and modules (the scopes), by
 * time. Backward work is charged to the scope of the forward operator that caused it. This file also has the
 * queries on the scope tree and on the segments, which say what scope the training thread was in and when. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->scope` and `a->costs`, unless the profile has no scopes. False if out of memory. */
HS_MUST_USE bool hs_attribution_run(hs_analysis *a);
/* The scope that an allocation is charged to: that of the operator around it, or else the scope that the main
 * thread was in when it allocated. HS_NONE if there is neither. */
hs_scope_id hs_allocation_scope(const hs_analysis *a, hs_row allocation);
/* The scope that the training thread was in when an event began. For backward work this is the line that
 * called backward(), whereas hs_event_scope() gives the forward line. With no segments the two
 * are the same. */
hs_scope_id hs_attribution_running_scope(const hs_analysis *a, hs_row row);

/* The index of the first segment that ends after `ns`, or the number of segments. A binary search. */
size_t hs_segment_at(const hs_profile *profile, int64_t ns);
/* The nanoseconds of [start_ns, end_ns) that lie in a segment; 0 for an index out of range. */
int64_t hs_segment_overlap(const hs_profile *profile, size_t segment, int64_t start_ns, int64_t end_ns);

/* The innermost scope of `kind` among `scope` and its ancestors, or HS_NONE. */
hs_scope_id hs_scope_nearest(const hs_profile *profile, hs_scope_id scope, hs_scope_kind kind);
/* Whether `scope` is `outer` or one of its descendants. False if either is HS_NONE. */
bool hs_scope_within(const hs_profile *profile, hs_scope_id scope, hs_scope_id outer);
/* Whether `scope` or one of its ancestors is a line of `file` between `first` and `last`, inclusive. */
bool hs_scope_under_lines(const hs_profile *profile, hs_scope_id scope, hs_str file, uint32_t first,
                          uint32_t last);

/* Adds each field of `cost` to `sum`. */
void hs_cost_add(hs_cost *sum, const hs_cost *cost);
/* For each scope, its cost plus that of all its descendants. The caller frees the array. NULL if out of
 * memory. */
hs_cost *hs_costs_inclusive(const hs_analysis *a);
