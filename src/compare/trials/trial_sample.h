/* trial_sample.h: one timed run of a trial, reduced to what is compared: its step time, memory and losses. */
#pragma once

#include "analyze/analysis.h"
#include "compare/trials/losses.h"
#include "diagnose/finding.h"

/* Zero-initialise it, and then set any of the options. The owner frees `losses`. */
typedef struct {
    /* Options */
    /* If above 0, steps after this many training samples are left out, so that runs with different batch
     * sizes cover the same data. */
    double max_samples;
    /* The first steps, whose batches this many workers would have prefetched, are not timed, whether this run
     * has workers or not. */
    int64_t workers_ahead;

    /* Of the slowest rank */
    double step_ns;                     /* A training step, with its share of evaluation. */
    double control_ns[HS_PATCH_SCOPES]; /* For each scope, a timing that such a patch leaves alone; or 0. */
    double cpu_share; /* The share of the time in which the training thread ran on a core. */

    /* The highest of any rank */
    int64_t peak_bytes, device_bytes;

    /* Of the lowest rank */
    int64_t rank;
    int64_t steps;
    double samples; /* In each step; 0 if unknown. */
    hs_losses losses;
} hs_trial_sample;

/* Merges one rank into `sample`. `is_cut` says that the run was stopped one step into a new round of training
 * and evaluation, so that step has no evaluation of its own. False if out of memory. */
HS_MUST_USE bool hs_trial_sample_add_rank(hs_trial_sample *sample, const hs_analysis *a, bool is_cut);

/* Returns the step time that `sample` would have had at the machine speed of `reference`, going by their
 * controls. */
double hs_trial_sample_adjusted_ns(const hs_trial_sample *sample, const hs_trial_sample *reference,
                                   hs_patch_scope scope);
