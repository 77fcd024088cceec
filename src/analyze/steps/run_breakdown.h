/* run_breakdown.h: the whole life of a recorded process, split by what it was spent on. */
#pragma once

#include "analyze/steps/steps.h"

typedef enum {
    HS_PART_STARTUP,
    HS_PART_COMPILATION,
    HS_PART_TRAINING, /* In a job that never trains, its forward passes. */
    HS_PART_VALIDATION,
    HS_PART_CHECKPOINTS,
    HS_PART_HOTSTEP, /* Its windows, and its samples of gradients. */
    HS_PART_OTHER,   /* After the last step. */
    HS_PARTS,
} hs_part;

typedef struct {
    int64_t total_ns;          /* The parts add up to it. 0 for a trace. */
    int64_t part_ns[HS_PARTS]; /* Start-up is HS_UNKNOWN if the log does not say when the process began. */
    bool trains;
} hs_course;

hs_course hs_course_of(const hs_profile *p, const hs_steps *steps);
