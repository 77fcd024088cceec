/* memory_timeline.h: replays the allocations and frees of each device, to find its memory level over time. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->memories`. Needs HS_STAGE_SCOPES. False if out of memory. */
HS_MUST_USE bool hs_memory_timeline_measure(hs_analysis *a);
/* Like `memory->timeline` with any number of points: fills `levels` with the highest bytes in each of
 * `points` equal parts of a time range. The range is the whole of a bare trace, or the window of a recording
 * that has the peak. `memory` must be one of `a->memories`. Returns the length of the
 * range in nanoseconds. */
int64_t hs_memory_curve(const hs_analysis *a, const hs_memory *memory, int64_t *levels, size_t points);
