/* call_tree.h: which event holds which, and which call launched which kernel. Each fills the fields of
 * hs_analysis that it is named for. */
#pragma once

#include "analyze/analysis.h"

HS_MUST_USE bool hs_tree_build(hs_analysis *a);
HS_MUST_USE bool hs_tree_link_work(hs_analysis *a);
/* Also picks the main thread. */
HS_MUST_USE bool hs_tree_find_outer_ops(hs_analysis *a);
HS_MUST_USE bool hs_tree_find_allocators(hs_analysis *a);

/* The innermost operator around the call that launched a row of work. Failing that, in turn: the innermost
 * annotation, the call, HS_NONE. */
hs_row hs_work_owner(const hs_analysis *a, hs_row work);
