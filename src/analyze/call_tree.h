/* call_tree.h: how the events of each thread nest, and which runtime call launched each GPU event. The four
 * passes run in the order given here, and return false if out of memory. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->parent`, and counts the events that overlap another without nesting. Needs
 * the operator classes. */
HS_MUST_USE bool hs_call_tree_build(hs_analysis *a);
/* Fills `a->launch`, `a->launches` and `a->lost_launches`, and adds a warning if GPU data is missing. */
HS_MUST_USE bool hs_call_tree_link_launches(hs_analysis *a);
/* Fills `a->outer_op`, and picks `a->main_thread`. */
HS_MUST_USE bool hs_call_tree_find_outer_ops(hs_analysis *a);
/* Fills `a->allocator`. */
HS_MUST_USE bool hs_call_tree_find_allocators(hs_analysis *a);

/* The host event that a GPU event is charged to: the innermost operator around its launch call, or else the
 * innermost annotation, or else the call itself. HS_NONE if the launch is not in the trace. */
hs_row hs_gpu_event_owner(const hs_analysis *a, hs_row gpu_event);
/* Whether one call launched both GPU events, as in the replay of a CUDA graph. That call need not be in the
 * trace. */
bool hs_gpu_events_share_launch(const hs_analysis *a, hs_row first, hs_row second);
