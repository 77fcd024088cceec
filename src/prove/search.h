/* search.h: diagnoses the job, tries each patch and then the winners together, and goes on from those while
 * something helps. */
#pragma once

#include "prove/trial.h"

enum { HS_MOST_ROUNDS = 5 };

/* Set the first five, and zero the rest. It must not move. */
typedef struct {
    hs_runner *runner; /* Open. */
    hs_listener listener;
    hs_rule_set ignored;
    int64_t budget_s;
    int64_t steps; /* Of every run; 0 leaves that to the search. */
    hs_attempt diagnoses[HS_MOST_ROUNDS];
    hs_proof proof;
} hs_search;

/* Fails if the job does as it is; `diagnoses[0].output` then shows how. */
hs_status hs_search_run(hs_search *search, hs_error *err);
void hs_search_free(hs_search *search);
