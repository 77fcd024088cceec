/* recurrence.h: how often some cells of the cost table ran, and whether they take longer each time. */
#pragma once

#include "analyze/analysis.h"

typedef struct {
    int64_t count; /* Of runs; 0 if they are too short for stack samples to count. */
    double growth; /* The last third of the runs over the first; 0 unless it rises steadily. */
    bool restarts; /* It grows between two training steps, and starts afresh after those. */
} hs_recurrence;

/* Measures it for the cells whose `cell_ns` is not 0. A run ends when the model runs. False if out of memory.
 */
HS_MUST_USE bool hs_recurrence_measure(const hs_analysis *a, const int64_t *cell_ns, hs_recurrence *out);
