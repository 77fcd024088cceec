/* slowdown_trend.h: whether the steps get steadily slower. */
#pragma once

#include "analyze/steps/steps.h"

/* All zero if they do not. Times are of the median step in the first and the last part of the run. */
typedef struct {
    int64_t first_ns, last_ns;
    hs_phase phase; /* That grows the most. */
    int64_t phase_first_ns, phase_last_ns;
    double saving; /* The share of the run that steps as quick as the first would save. */
} hs_drift;

HS_MUST_USE bool hs_drift_measure(const hs_steps *steps, hs_drift *drift);
