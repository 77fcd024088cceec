/* trends.h: acts on the trend triggers at the end of each step. */
#pragma once

#include "binding/recorder/state.h"

/* Takes the samples that are due, and requests a window or walks the heap if a trend calls for that. Returns
 * 0 or -1. */
int hs_trends_check(int64_t end_ns);
