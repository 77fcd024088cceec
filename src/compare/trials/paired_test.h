/* paired_test.h: what some pairs of laps, each without and with a patch, say of it. docs/prove.md gives the
 * method. */
#pragma once

#include "base/stats.h"
#include "compare/trials/trial_sample.h"

typedef enum { HS_FASTER, HS_NO_CHANGE, HS_SLOWER, HS_CHANGES_RESULTS, HS_FAILED, HS_VERDICTS } hs_verdict;

/* What a patch may do to the losses, and still be right. */
typedef enum { HS_KEEPS, HS_ROUNDS, HS_RESHUFFLES, HS_ALTERS, HS_EFFECTS } hs_effect;

/* What it did to them. */
typedef enum {
    HS_UNSEEN,
    HS_IDENTICAL,
    HS_ROUNDED,
    HS_WITHIN_SEEDS,
    HS_DIFFERENT,
    HS_AGREEMENTS
} hs_agreement;

enum { HS_LEAST_PAIRS = 3, HS_MOST_PAIRS = 7, HS_LOSS_PARTS = 20 };

/* The two laps of a pair have the same seeds, and each pair has others. */
typedef struct {
    hs_lap laps[HS_MOST_PAIRS][HS_SIDES];
    size_t len;
    hs_effect effect;
    hs_patch_scope reach;
    double growth;          /* Of the batch, for a job whose samples cannot be counted. */
    const hs_lap *repeated; /* Another run like the first pair's first. */
} hs_pairs;

typedef struct {
    double step_ns, samples_per_s; /* At the machine's speed without the patch. The second is 0 if unknown. */
    int64_t peak_bytes, device_bytes;
    double losses[HS_LOSS_PARTS]; /* Means over equal parts of the first lap. */
    size_t loss_len;
} hs_figures;

typedef struct {
    hs_verdict verdict;
    hs_ratio speedup;
    hs_agreement agreement;
    double loss_distance, seed_distance; /* See hs_losses_distance. */
    hs_figures sides[HS_SIDES];
    size_t pairs;
    bool is_settled; /* More pairs would hardly change it. */
} hs_judgement;

/* Needs two pairs. */
hs_judgement hs_judge(const hs_pairs *pairs);
/* In samples a second. */
double hs_lap_speedup(const hs_lap *before, const hs_lap *after, double growth, hs_patch_scope reach);
