/* diff_side.h: reads the runs on one side of a diff. It keeps the step timings and the warnings of every run,
 * and all else of the median run alone, so each further run adds only a few kilobytes. */
#pragma once

#include "compare/runs/run_list.h"
#include "compare/runs/step_change.h"
#include "compare/runs/step_costs.h"
#include "diagnose/report.h"
#include "query/flame.h"

/* The kinds of peak memory that are compared. */
typedef enum {
    HS_PEAK_PROCESS, /* Resident memory. */
    HS_PEAK_TENSORS, /* Tensors on the host. */
    HS_PEAK_DEVICE,  /* Tensors on a GPU. */
    HS_PEAKS,
} hs_peak;

/* One run in full. Of several ranks, the timings, costs and flame graph are those of the rank that spends
 * longest on its own work, and so keeps the others waiting. */
typedef struct {
    const hs_listed_run *listed;
    hs_report report;
    hs_step_timing timings[HS_SERIES_COUNT];
    hs_step_costs costs[HS_SERIES_COUNT];
    hs_flame flame;               /* Of the training steps. */
    double own_ns;                /* That rank's mean step, without its waits for other ranks. */
    bool has_steps;               /* False for a trace without steps, which is compared whole. */
    int64_t peak_bytes[HS_PEAKS]; /* The highest of any rank; 0 if unknown. */
} hs_diff_run;

/* Zero-initialise it, add to `runs`, and then read it. */
typedef struct {
    hs_run_list runs;
    bool wants_flame; /* Set it before reading, or the median run's flame graph stays empty. */

    hs_step_timings timings[HS_SERIES_COUNT]; /* One for each run. */
    hs_mean_timing means[HS_SERIES_COUNT];
    hs_diff_run median;  /* By the time of a training step; of two in the middle, the faster. */
    hs_strings warnings; /* Each begins with its run's path. */
} hs_diff_side;

/* Reads and diagnoses the runs, one at a time, and then the median run again unless it came last. Fails if a
 * run has nothing to compare, or if only some have steps. */
hs_status hs_diff_side_read(hs_diff_side *side, hs_progress progress, hs_error *err);
/* Estimates the bytes that reading will report as progress; 0 if unknown. */
uint64_t hs_diff_side_bytes(const hs_diff_side *side);
/* Fails unless both runs have steps, or neither. */
hs_status hs_diff_run_check_steps(const hs_diff_run *run, const char *other_path, bool other_has_steps,
                                  hs_error *err);
void hs_diff_side_free(hs_diff_side *side);
