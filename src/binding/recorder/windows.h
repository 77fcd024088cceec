/* windows.h: opens and closes windows, when the scheduler decides to and when Python asks. While a window is
 * open, it feeds the interpreter's events to the line tracer. */
#pragma once

#include "binding/recorder/state.h"

/* Whether a window may be opened or closed at this moment. */
bool hs_windows_can_switch(void);
/* Carries out the scheduler's action; a window that closes ends at `now_ns`. An action that would open or
 * close a window is dropped unless hs_windows_can_switch. Returns 0, or -1 with an exception, which is
 * SystemExit for HS_ACTION_END_JOB. */
int hs_windows_apply(hs_window_action action, int64_t now_ns);
/* Closes the open window early, and drops it if it has seen no step. Returns 0 or -1. */
int hs_windows_set_aside(void);
/* Closes the open window, because the script is doing something that it would disturb. One that saw no step
 * is taken again; if that keeps happening, logs `warning` and goes without torch's profiler. Returns 0 or -1.
 */
int hs_windows_interrupt(const char *warning);
/* Cuts the open window if it may be closed now, and is over a hard limit or would be with that many more
 * operators. Returns 0 or -1. */
int hs_windows_enforce_limits(int64_t coming_operators);
/* These do the same with a forecast of a backward pass or an update, inside which no window can be cut. */
int hs_windows_before_backward(void);
int hs_windows_before_update(PyObject *optimizer);

/* Adds open_window() and its relatives to the module. */
int hs_windows_register(PyObject *module);
