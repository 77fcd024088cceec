/* trial.h: measures one patch: picks the best of its choices, then runs the job without it and with it in
 * turn.
 */
#pragma once

#include "prove/runner.h"

/* Hears what is being run, and of each trial once it has a verdict. */
typedef struct {
    void (*doing)(void *context, const char *subject, const char *detail);
    void (*judged)(void *context, const hs_trial *trial);
    void *context;
} hs_listener;

typedef struct {
    hs_runner *runner;
    hs_listener listener;
    const hs_attempt *diagnosis; /* Of the code that has the trial's base. */
    hs_stretch stretch;
} hs_venue;

/* Set the trial's finding, rules, round, base and remedy. If the runner stops too soon for a verdict, its
 * patch stays NULL. */
hs_status hs_trial_hold(const hs_venue *venue, const hs_offer *offer, hs_trial *trial, hs_error *err);
