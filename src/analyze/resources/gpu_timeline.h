/* gpu_timeline.h: each device's timeline. Kernels overlap, so every figure is a union of time, never a sum.
 */
#pragma once

#include "analyze/analysis.h"

HS_MUST_USE bool hs_devices_measure(hs_analysis *a);
