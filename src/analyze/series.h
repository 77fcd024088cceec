/* series.h: the statistics of each series of steps. */
#pragma once

#include "analyze/steps.h"

/* Chooses the steps to time, and fills `steps->series`. With `warms_up`, the first of each is left out. */
HS_MUST_USE bool hs_series_measure(hs_steps *steps, bool warms_up);

/* The value below which that share of `values` lies, interpolated. Reorders them; takes linear time. */
int64_t hs_quantile(int64_t *values, size_t len, double share);
