/* memory_trend.h: whether the memory in use keeps rising over a recording. It follows the high-water mark, so
 * a list that is emptied every epoch is no rise, and a list that grows only between epochs is one. */
#pragma once

#include "analyze/steps/steps.h"

typedef struct {
    int64_t bytes;   /* How far the high-water mark rose, without one-time jumps; 0 if there is no trend. */
    bool levels_off; /* The rise stopped, or slowed sharply, before the end of the run. */
    bool on_device;  /* It is the GPU's memory that rose, not the heap. */
    int64_t first_step; /* The training step at which the rise began. */
    int64_t steps;      /* The number of training steps from there to the last sample. */
    int64_t ns;         /* The time that those steps take, with their share of evaluation. */
    int64_t graph_age;  /* The greatest age in steps of autograd graphs that piled up, or 0. */
} hs_memory_trend;

/* The trend of the heap, or that of the GPU's memory if this has the larger rise that does not level off. */
hs_memory_trend hs_memory_trend_of(const hs_profile *p, const hs_steps *steps);
