/* classifier_findings.h: what the learned model adds to the rules: its odds, its support for their findings,
 * and questions of its own. It never makes more than a note. */
#pragma once

#include "classifier/inference.h"

typedef struct {
    const char *name;
    float probability;
} hs_odds;

/* The model's view of a job. A fault has its odds in the rank where they are highest, and health its lowest.
 */
typedef struct {
    hs_head head;
    hs_sight sight; /* Of the latest rank. */
    hs_odds odds[HS_MOST_CLASSES];
    size_t len; /* 0 while it has abstained on every rank. */
} hs_view;

struct hs_case;

/* After the rules. */
HS_MUST_USE bool hs_add_hunches(struct hs_case *c, hs_view *view);
/* The likeliest first. No rank can be added after this. */
void hs_view_finish(hs_view *view);
/* Accepts NULL. */
void hs_view_free(hs_view *view);
