/* memory_timeline.h: tensor memory over time on each device, its peak, and who held it then. */
#pragma once

#include "analyze/analysis.h"

HS_MUST_USE bool hs_memory_measure(hs_analysis *a);
/* Like its timeline, with any number of points; of a run, for the window that has the peak. Returns the span.
 */
int64_t hs_memory_curve(const hs_analysis *a, const hs_memory *memory, int64_t *levels, size_t points);
