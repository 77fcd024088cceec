/* search.h: the search for patches behind `hotstep prove`. It diagnoses the job, runs a trial for each
 * finding that has a patch, keeps the faster patches, and repeats on the patched job while that helps. */
#pragma once

#include "prove/trial.h"

enum { HS_MAX_SEARCH_ROUNDS = 5 };

/* Set the first five fields, and zero the rest. It must not move. */
typedef struct {
    hs_runner *runner; /* Must be open. */
    hs_trial_listener listener;
    hs_rule_set ignored;
    int64_t budget_s;
    int64_t steps;                                 /* The length of every run; 0 lets the search choose. */
    hs_run_result diagnoses[HS_MAX_SEARCH_ROUNDS]; /* One for each round. They own the proof's findings. */
    hs_proof proof;
} hs_search;

/* Fills `search->proof`. An interrupt or the end of the budget is no error: the proof then holds the verdicts
 * so far, and a warning. Fails with HS_ERR_USAGE if the unpatched job fails or times out within its first
 * steps; `diagnoses[0].output` then holds what the job printed. */
hs_status hs_search_run(hs_search *search, hs_error *err);
void hs_search_free(hs_search *search);
