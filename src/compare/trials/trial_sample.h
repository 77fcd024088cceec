/* trial_sample.h: one run of a trial, reduced to what is compared: its pace, its memory and its losses. */
#pragma once

#include "analyze/analysis.h"
#include "diagnose/finding.h"

typedef HS_VEC(double) hs_losses;

/* Zero-initialise it; the first two may then be set. */
typedef struct {
    double most_samples;   /* Steps after that many are left out, so that laps with other batches match. */
    int64_t workers_ahead; /* The head start of that many is left out, whether this lap has them or not. */
    int64_t steps;
    double step_ns; /* For each training step, with its share of evaluation; of the slowest rank. */
    double samples; /* In each; 0 if unknown. */
    double witness_ns[HS_PATCH_SCOPES]; /* Those timings, of the same rank; 0 where there is none. */
    double on_core;                     /* The share of its time that goes at the speed of a core. */
    int64_t peak_bytes, device_bytes;
    int64_t rank;
    hs_losses losses; /* Of the lowest rank, in their order. */
} hs_lap;

/* A lap that `is_cut` ends with one step of the next round of training and evaluation. */
HS_MUST_USE bool hs_lap_add_rank(hs_lap *lap, const hs_analysis *a, bool is_cut);

/* The lap's step, had its machine been as fast as the other's. */
double hs_lap_step_like(const hs_lap *lap, const hs_lap *other, hs_patch_scope reach);

/* The next two are over the steps that both have, and are shares of the losses' size. A loss that is not
 * finite is infinitely far from one that is. */
/* The widest gap between two losses of one step. */
double hs_losses_gap(const hs_losses *a, const hs_losses *b);
/* The root mean square gap between their means, over ten equal parts. */
double hs_losses_distance(const hs_losses *a, const hs_losses *b);
/* The mean in each of at most `parts` equal parts of the first `len`. Returns how many there are. */
size_t hs_losses_means(const hs_losses *losses, size_t len, double *means, size_t parts);
