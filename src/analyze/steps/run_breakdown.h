/* run_breakdown.h: the wall time of a recorded process from start to end, by what it was spent on. */
#pragma once

#include "analyze/steps/steps.h"

typedef enum {
    HS_RUN_STARTUP, /* Until the first training pass. */
    HS_RUN_COMPILATION,
    HS_RUN_TRAINING, /* In a job that never trains, its forward passes. */
    HS_RUN_VALIDATION,
    HS_RUN_CHECKPOINTS,
    HS_RUN_HOTSTEP, /* Opening and closing windows, and sampling gradients. */
    HS_RUN_OTHER,   /* Steps that were never finished, and the time after the last step. */
    HS_RUN_CATEGORIES,
} hs_run_category;

typedef struct {
    int64_t total_ns; /* The categories add up to this. 0 for a bare trace, or a run with no spans. */
    /* Start-up is HS_UNKNOWN if the log does not say when the process began. */
    int64_t category_ns[HS_RUN_CATEGORIES];
    bool trains; /* The run has a backward pass or an update. */
} hs_run_breakdown;

hs_run_breakdown hs_run_breakdown_of(const hs_profile *p, const hs_steps *steps);
