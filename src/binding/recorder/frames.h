/* frames.h: maps Python's code objects and frames to the line tracer's functions and scopes. */
#pragma once

#include "binding/recorder/state.h"

/* The function index of code that is not the user's. */
#define HS_LIBRARY_CODE (HS_NONE - 1)

/* Returns the line tracer's index for `code`. The session is asked about each code object once. Returns
 * HS_LIBRARY_CODE for a library's code and also after a failure, so check PyErr_Occurred. */
uint32_t hs_frames_function_of(PyCodeObject *code);
/* Returns the scope made of the user's frames on this thread's stack, or HS_NONE. It walks the whole stack,
 * which is most of a hook's cost. Check PyErr_Occurred. */
uint32_t hs_frames_current_scope(void);
/* Reports each of the user's frames on this thread's stack to the line tracer as a call, outermost first.
 * Check PyErr_Occurred. */
void hs_frames_enter_running(void);
/* Has the session log the source of the scopes that were added since the last call. Returns 0 or -1. */
int hs_frames_log_new_lines(void);
