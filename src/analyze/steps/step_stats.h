/* step_stats.h: chooses which steps of each series to time, and computes their means and quantiles. */
#pragma once

#include "analyze/steps/steps.h"

/* Sets each step's `timed`, and fills the statistics of both series. With `first_is_warmup`, the first step
 * of a series is timed only if there is no other. False if out of memory. */
HS_MUST_USE bool hs_step_stats_measure(hs_steps *steps, bool first_is_warmup);

/* Fills the timings in `stats`, which must be zero, from the timed steps of a series from index `first` on.
 * `durations_ns` is scratch space, and needs room for each of those steps. */
void hs_step_stats_summarize(const hs_steps *steps, hs_series_id id, size_t first, int64_t *durations_ns,
                             hs_step_stats *stats);
