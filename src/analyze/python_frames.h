/* python_frames.h: derives scopes for a bare trace from the Python frames that it has if it was taken
 * with_stack. These are coarser than a recording's scopes: a module is named by class and instance number,
 * and a frame event gives the first line of its function, not the line that was running. */
#pragma once

#include "analyze/analysis.h"

/* Adds scopes and segments to the profile. If the trace has call stacks on its operators instead of frame
 * events (torch 1.9), adds scopes only and fills `a->scope`. False if out of memory. */
HS_MUST_USE bool hs_python_frames_to_scopes(hs_analysis *a);
