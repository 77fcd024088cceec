/* search.h: the search for patches behind `hotstep prove`. It diagnoses the job, runs a trial for each
 * finding that has a patch, keeps the faster patches, and repeats on the patched job while that helps. If the
 * user gives changes, it tries those instead. */
#pragma once

#include "prove/diagnosis.h"
#include "prove/trial.h"

enum { HS_MAX_SEARCH_ROUNDS = 5 };

typedef HS_VEC(hs_candidate) hs_given_changes;

/* Set the first seven fields, and zero the rest. It must not move. */
typedef struct {
    hs_runner *runner; /* Must be open. */
    hs_trial_listener listener;
    hs_rule_set ignored;
    hs_rule_set wanted; /* Their patches are tried, however little they would save. */
    int64_t budget_s;
    int64_t steps;                                /* The length of every run; 0 lets the search choose. */
    hs_given_changes given;                       /* Owned. */
    hs_diagnosis diagnoses[HS_MAX_SEARCH_ROUNDS]; /* One for each round. They own the proof's findings. */
    hs_proof proof;
    hs_live_run longest_run; /* As in hs_trial_context. */
    hs_text job_output;      /* What the job printed, if it has failed without any patch. */
    int64_t untried_count;   /* The trials that the budget had no room for. */
} hs_search;

/* Fills `search->proof`. An interrupt or the end of the budget is no error: the proof then holds the verdicts
 * so far, and a warning. Fails with HS_ERR_USAGE if the unpatched job fails or takes no steps in time, or if
 * it rejects the arguments of every given change. */
hs_status hs_search_run(hs_search *search, hs_error *err);
/* Call it before the runner is closed. */
void hs_search_free(hs_search *search);
