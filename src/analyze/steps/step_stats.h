/* step_stats.h: the statistics of each series of steps. */
#pragma once

#include "analyze/steps/steps.h"

/* Chooses the steps to time, and fills `steps->series`. With `warms_up`, the first of each is left out. */
HS_MUST_USE bool hs_series_measure(hs_steps *steps, bool warms_up);

/* Fills in the timings of the timed steps from index `first` on. `durations` needs room for each of those. */
void hs_series_average(const hs_steps *steps, hs_series_id id, size_t first, int64_t *durations,
                       hs_series *series);
