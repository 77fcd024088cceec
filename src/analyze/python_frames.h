/* python_frames.h: scopes for a bare trace, from the Python frames that it may hold. A trace taken with_stack
 * names modules by class and instance, and gives a function's first line in place of the one that was
 * running. */
#pragma once

#include "analyze/analysis.h"

/* Adds scopes and segments to the profile. Sets `a->scope` where operators carry their own call stacks. */
HS_MUST_USE bool hs_frames_to_scopes(hs_analysis *a);
