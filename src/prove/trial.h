/* trial.h: measures one fix. Picks the fastest of its candidate patches, and then runs the job without and
 * with that patch, in pairs, until the paired test has a verdict. */
#pragma once

#include "prove/runner.h"

/* Callbacks that show progress. */
typedef struct {
    /* Before each run. `subject` is a static string, at the same address for all the runs of a trial. */
    void (*on_run)(void *context, const char *subject, const char *detail);
    void (*on_verdict)(void *context, const hs_trial *trial);
    void *context;
} hs_trial_listener;

typedef struct {
    hs_runner *runner;
    hs_trial_listener listener;
    const hs_run_result *diagnosis; /* Of the source with the trial's base patches. */
    hs_trial_length length;         /* How many of the diagnosis's steps each run repeats. */
} hs_trial_context;

/* Runs a trial of `candidates`, of which there must be at least one. The caller sets the trial's finding,
 * rules, round, base and fix request, and zeroes the rest, which this fills. If the runner stops before there
 * is a verdict, `trial->patch` stays NULL. */
hs_status hs_trial_run(const hs_trial_context *context, const hs_candidates *candidates, hs_trial *trial,
                       hs_error *err);
