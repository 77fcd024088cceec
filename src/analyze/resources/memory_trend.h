/* memory_trend.h: whether the memory in use keeps rising. It goes by the highest level so far, so a list that
 * is emptied every epoch does not rise, and one that grows only between epochs does. */
#pragma once

#include "analyze/steps/steps.h"

typedef struct {
    int64_t bytes;   /* How far it rose, without one-time jumps; 0 if it did not. */
    bool levels_off; /* Before the end of the run. */
    bool on_device;
    int64_t first_step, steps; /* Over which it rose, among the training steps. */
    int64_t ns;
    int64_t graph_age; /* How many steps old the autograd graphs got that piled up, or 0. */
} hs_growth_trend;

hs_growth_trend hs_growth_of(const hs_profile *p, const hs_steps *steps);
