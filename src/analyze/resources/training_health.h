/* training_health.h: the history of the loss and the gradients, by training step: their curves, the first NaN
 * or Inf, and spikes in the gradient norm. Steps count from 1. */
#pragma once

#include "analyze/steps/steps.h"

/* A selection of the sampled steps, spread evenly over the run. It includes the first and the last. */
typedef struct {
    struct {
        int64_t step;
        double value;
    } points[HS_TREND_POINTS];
    size_t len;
} hs_curve;

/* The history of one parameter's gradient. The norms leave out elements that are not finite. */
typedef struct {
    int64_t samples;
    double first_norm, peak_norm;
    hs_layer_sample last;
    int64_t first_step; /* The step of the first sample. */
} hs_layer;

typedef enum { HS_IN_LOSS, HS_IN_GRADIENTS, HS_IN_WEIGHTS } hs_nonfinite_source;

/* Where NaN or Inf appeared: the occurrence from which training never recovered, or else the first. */
typedef struct {
    int64_t step;       /* 0 if all values were finite. */
    int64_t clean_step; /* The last earlier step whose gradients were sampled, or 0. */
    hs_nonfinite_source in;
    hs_str layer;   /* Of the parameters affected in that step, the one nearest to the loss; or 0. */
    int64_t layers; /* How many parameters were affected in that step. */
    int64_t time_ns;
    bool recovered; /* The loss became finite again, and no sampled gradient or weight was affected. */
    bool scaled;    /* That loss went through a loss scaler, which skips a step that is not finite. */
} hs_first_nonfinite;

/* A spike in the total gradient norm: a norm of over ten times the baseline. The baseline is the highest norm
 * in the first half of the samples before the first spike. */
typedef struct {
    int64_t step;       /* The step of the highest spike, or 0 if there is none. */
    int64_t onset_step; /* The step of the first spike, or 0. */
    double norm;        /* At `step`. */
    double usual_norm;  /* The baseline. */
    int64_t samples;    /* How many sampled steps were spikes. */
    hs_str layer;       /* The parameter with the largest gradient norm at `step`. */
} hs_grad_spike;

enum { HS_MAX_LOSSES = 4 };

typedef struct {
    hs_grad_spike spike;
    double peak_loss; /* The highest finite loss, or 0 if none is positive. */
    /* The mean of each step's losses. Optimizers that take turns have a curve each; the rest are empty. */
    hs_curve losses[HS_MAX_LOSSES];
    hs_curve gradient_norm; /* The L2 norm over the parameters of all optimizers. */
    HS_VEC(hs_layer) layers;
    hs_first_nonfinite first_nonfinite;
} hs_training_health;

/* Fills `health`, which must start zeroed. The caller frees `health->layers`. False if out of memory. */
HS_MUST_USE bool hs_training_health_measure(const hs_profile *p, const hs_steps *steps,
                                            hs_training_health *health);
