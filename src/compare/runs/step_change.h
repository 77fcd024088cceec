/* step_change.h: how long one series of steps took, and whether that changed between two runs. With one run
 * on each side, a change in the machine's speed has to be told from a change in the job; docs/diff.md says
 * how. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/resources/cpu_contention.h"
#include "base/stats.h"

enum { HS_MAX_TIMING_BLOCKS = 8 };

/* Means over a block of consecutive steps. */
typedef struct {
    double phase_ns[HS_PHASES];
    double calibration_ns; /* The CPU microbenchmark's time during those steps; 0 if unknown. */
} hs_block_mean;

/* One run's step timing, and the signs of how noisy it is. */
typedef struct {
    int64_t steps;                              /* That were timed; 0 if there are none. */
    double samples;                             /* In each step; 0 if unknown. */
    hs_block_mean whole;                        /* Over all timed steps. */
    hs_block_mean blocks[HS_MAX_TIMING_BLOCKS]; /* Over equal parts of them. Their spread shows the noise. */
    size_t block_count;
    hs_thread_time thread;
    double fault_share;     /* The share of the time that went on page faults. */
    double allocated_bytes; /* In a profiled step. */
    int64_t best_calibration_ns;
    int64_t threads, workers, ranks; /* The job's own load on the cores. `threads` is 0 if unknown. */
    bool on_device;                  /* The job uses a GPU. */
} hs_step_timing;

/* Measures a series. A trace without steps counts as one step, all in the phase HS_PHASE_OTHER. */
hs_step_timing hs_step_timing_of(const hs_analysis *a, hs_series_id id);
/* Returns the block's mean step time; at least 1. */
double hs_block_ns(const hs_block_mean *block);

typedef struct {
    hs_ratio ratio;       /* Of the time for the same samples at the same machine speed; above 1 is slower. */
    double machine_ratio; /* How many times as slow the machine was in the second run. */
    double batch_ratio;   /* The second batch size over the first; 1 if they are much the same. */
    /* The runs differ in threads, workers or ranks, so the machine's ratio is unknown, and is given as 1. */
    bool parallelism_changed;
} hs_step_change;

/* Estimates the change in step time, with its confidence interval. Both runs must have steps. */
hs_step_change hs_step_change_of(const hs_step_timing *before, const hs_step_timing *after);
