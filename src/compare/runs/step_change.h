/* step_change.h: whether the step time changed between two sets of runs. With several runs, the spread
 * between them gives the interval. With one run on each side, a change in the machine's speed has to be told
 * from a change in the job, and the interval is rough. docs/diff.md has the method. */
#pragma once

#include "base/stats.h"
#include "compare/runs/step_timing.h"

enum { HS_MAX_RUNS = 256 }; /* On one side. */

/* One series of steps, in each run of one side. */
typedef HS_VEC(hs_step_timing) hs_step_timings;

typedef struct {
    hs_ratio ratio;       /* Of the time for the same samples at the same machine speed; above 1 is slower. */
    double batch_ratio;   /* The second batch size over the first; 1 if they are much the same. */
    bool is_rough;        /* Each side has one run. */
    double machine_ratio; /* How many times as slow the machine was for the second side. */
    /* The runs differ in threads, workers or ranks, so the machine's ratio is unknown, and is given as 1. */
    bool parallelism_changed;
} hs_step_change;

/* Estimates the change in step time, with its confidence interval. Each side has 1 to HS_MAX_RUNS runs, all
 * with steps. Equal numbers of runs are paired in order. */
hs_step_change hs_step_change_of(const hs_step_timings *before, const hs_step_timings *after);
