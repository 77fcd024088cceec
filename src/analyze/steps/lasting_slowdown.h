/* lasting_slowdown.h: how much slower a GPU job runs after its first window. torch's profiler leaves CUPTI
 * attached, which adds to every later launch. */
#pragma once

#include "analyze/steps/steps.h"

typedef struct {
    /* What the model's phases gained, as a share of a step before the window. NaN if the job has no GPU
     * window, or too few timed steps on either side of it. */
    double share;
    bool is_significant; /* It is large, and beyond the spread of the steps. */
} hs_lasting_slowdown;

hs_lasting_slowdown hs_lasting_slowdown_of(const hs_profile *p, const hs_steps *steps);
