/* step_timing.h: how long one series of steps took in one run, by phase, and in blocks of consecutive
 * steps. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/resources/cpu_contention.h"

enum { HS_MAX_TIMING_BLOCKS = 8 };

/* Means over a block of consecutive steps. */
typedef struct {
    double phase_ns[HS_PHASES];
} hs_block_mean;

/* It owns nothing, and outlives the analysis. */
typedef struct {
    int64_t steps;                              /* That were timed; 0 if there are none. */
    double samples;                             /* In each step; 0 if unknown. */
    hs_block_mean whole;                        /* Over all timed steps. */
    hs_block_mean blocks[HS_MAX_TIMING_BLOCKS]; /* Over equal parts of them. Their spread shows the noise. */
    size_t block_count;
    double calibration_ns; /* The CPU microbenchmark's mean time during the steps; 0 if unknown. */
    hs_thread_time thread;
    double fault_share;              /* The share of the time that went on page faults. */
    int64_t threads, workers, ranks; /* The job's own load on the cores. `threads` is 0 if unknown. */
    bool on_device;                  /* The job uses a GPU. */
} hs_step_timing;

/* Measures a series. A trace without steps counts as one step, all in the phase HS_PHASE_OTHER. */
hs_step_timing hs_step_timing_of(const hs_analysis *a, hs_series_id id);
/* Returns the block's mean step time; at least 1. */
double hs_block_ns(const hs_block_mean *block);

/* The mean over several runs of one series. */
typedef struct {
    int64_t steps;  /* Of all the runs together; 0 unless every run has some. */
    double samples; /* In each step; 0 unless every run knows it. */
    hs_block_mean whole;
} hs_mean_timing;

/* Averages `len` >= 1 runs, which count equally whatever their length. */
hs_mean_timing hs_mean_timing_of(const hs_step_timing *runs, size_t len);
