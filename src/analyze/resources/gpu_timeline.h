/* gpu_timeline.h: measures when each GPU was busy, and charges its idle time to what the host was doing. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->devices`. Needs the steps. False if out of memory. */
HS_MUST_USE bool hs_gpu_timeline_measure(hs_analysis *a);
