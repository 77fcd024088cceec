/* window_size.h: counts the operators in the open window, and forecasts those to come, so that closing it
 * costs no more than record/window_scheduler.h allows.
 *
 * Counting autograd's nodes is a call into Python. Check PyErr_Occurred after each function that does so. */
#pragma once

#include "binding/recorder/state.h"

/* Returns how many nodes autograd has created on this thread since the previous call. */
int64_t hs_window_size_take_nodes(void);
/* Whether those nodes stand for more operators than a window can hold. */
bool hs_window_size_step_was_huge(void);

/* A window has just opened. */
void hs_window_size_begin(void);
/* These bring the scheduler's counts for the open window up to date. */
void hs_window_size_count_nodes(void);
void hs_window_size_count_operators(void);
/* Counts nodes, and returns the operators of the backward pass that is about to begin. */
int64_t hs_window_size_forecast_backward(void);
/* Counts, and returns whether the window is over a hard limit, or would be with that many more operators. */
bool hs_window_size_is_over_limit(int64_t coming_operators);

/* Logs `warning`, and has later windows go without torch's profiler. */
void hs_window_size_give_up_operators(const char *warning);

/* Adds know_operator_count() to the module. */
int hs_window_size_register(PyObject *module);
