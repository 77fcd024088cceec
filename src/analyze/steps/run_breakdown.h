/* run_breakdown.h: the wall time of a recorded process from start to end, by what it was spent on. */
#pragma once

#include "analyze/steps/steps.h"

typedef enum {
    HS_PART_STARTUP, /* Until the first training pass. */
    HS_PART_COMPILATION,
    HS_PART_TRAINING, /* In a job that never trains, its forward passes. */
    HS_PART_VALIDATION,
    HS_PART_CHECKPOINTS,
    HS_PART_HOTSTEP, /* Opening and closing windows, and sampling gradients. */
    HS_PART_OTHER,   /* Steps that were never finished, and the time after the last step. */
    HS_PARTS,
} hs_run_category;

typedef struct {
    int64_t total_ns; /* The categories add up to this. 0 for a bare trace, or a run with no spans. */
    int64_t part_ns[HS_PARTS]; /* Start-up is HS_UNKNOWN if the log does not say when the process began. */
    bool trains;               /* The run has a backward pass or an update. */
} hs_course;

hs_course hs_course_of(const hs_profile *p, const hs_steps *steps);
