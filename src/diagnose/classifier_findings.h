/* classifier_findings.h: what the classifier adds to a report: a probability for each class, support for the
 * rules' findings, and findings of its own in the classes that the user has taught. Those are always notes,
 * and are worded as questions. */
#pragma once

#include "classifier/inference.h"
#include "diagnose/context.h"

typedef struct {
    const char *name; /* Of a class of the head. */
    float probability;
} hs_class_probability;

/* The classifier's predictions for a job. Over several ranks, a fault gets its highest probability, and the
 * healthy class its lowest. */
typedef struct {
    hs_head head;
    hs_inference inference; /* The inference on the latest rank. */
    hs_class_probability classes[HS_MAX_CLASSES];
    size_t len; /* 0 as long as the classifier has abstained on every rank. */
} hs_predictions;

/* Runs the classifier on the context's rank, merges its probabilities into `predictions`, and corroborates or
 * adds findings. Call it after the rules. False if out of memory. */
HS_MUST_USE bool hs_classifier_findings_add(hs_rule_context *c, hs_predictions *predictions);
/* Sorts the classes, the likeliest first. No rank can be added after this. */
void hs_predictions_sort(hs_predictions *predictions);
/* Frees the struct itself too. Accepts NULL. */
void hs_predictions_free(hs_predictions *predictions);
