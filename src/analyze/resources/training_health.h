/* training_health.h: how the loss and the gradients went, by step. Steps count from 1. */
#pragma once

#include "analyze/steps/steps.h"

/* Some of the samples, spread evenly; the first and the last are among them. */
typedef struct {
    struct {
        int64_t step;
        double value;
    } points[HS_TREND_POINTS];
    size_t len;
} hs_curve;

/* One parameter's gradient. The norms leave out values that are not finite. */
typedef struct {
    int64_t samples;
    double first_norm, peak_norm;
    hs_layer_sample last;
    int64_t first_step; /* In which it was sampled. */
} hs_layer;

typedef enum { HS_IN_LOSS, HS_IN_GRADIENTS, HS_IN_WEIGHTS } hs_spoiled;

/* Where NaN or Inf came in: for good, if it ever did; else for the first time. */
typedef struct {
    int64_t step;       /* 0 if nothing went wrong. */
    int64_t clean_step; /* The last before it whose gradients were sampled, or 0. */
    hs_spoiled in;
    hs_str layer; /* Of those that were hit in that step, the nearest to the loss; or 0. */
    int64_t layers;
    int64_t time_ns;
    bool recovered, scaled;
} hs_spoiling;

/* The gradients' norm where it stood highest above its own history: the most that it was in the first half of
 * the samples until then. */
typedef struct {
    int64_t step,
        onset_step; /* The second is where it first passed ten times its history. Both 0 if it never did. */
    double norm, usual_norm;
    int64_t samples; /* How many were that high. */
    hs_str layer;    /* That had the most of it. */
} hs_leap;

typedef struct {
    hs_leap leap;
    double peak_loss;       /* Among the finite ones. */
    hs_curve loss;          /* The mean of a step's losses. */
    hs_curve gradient_norm; /* Over all its optimizers. */
    HS_VEC(hs_layer) layers;
    hs_spoiling spoiling;
} hs_vitals;

HS_MUST_USE bool hs_vitals_measure(const hs_profile *p, const hs_steps *steps, hs_vitals *vitals);
