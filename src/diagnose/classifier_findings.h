/* classifier_findings.h: what the learned model adds to the rules: its odds, its support for their findings,
 * and questions of its own. It never makes more than a note. */
#pragma once

#include "classifier/inference.h"

typedef struct {
    const char *name;
    float probability;
} hs_class_probability;

/* The model's view of a job. A fault has its odds in the rank where they are highest, and health its lowest.
 */
typedef struct {
    hs_head head;
    hs_sight sight; /* Of the latest rank. */
    hs_class_probability odds[HS_MOST_CLASSES];
    size_t len; /* 0 while it has abstained on every rank. */
} hs_view;

struct hs_rule_context;

/* After the rules. */
HS_MUST_USE bool hs_classifier_findings_add(struct hs_rule_context *c, hs_view *view);
/* The likeliest first. No rank can be added after this. */
void hs_predictions_sort(hs_view *view);
/* Accepts NULL. */
void hs_predictions_free(hs_view *view);
