/* perturbation.h: finds the steps whose times are not typical, because of compiling, a profiler or a wait for
 * other ranks. */
#pragma once

#include "analyze/steps/steps.h"

/* Fills each step's `wait_ns` and its perturbation, except that of a series' first step, which step_stats.c
 * marks. */
void hs_perturbation_mark_steps(const hs_profile *p, hs_steps *steps);
