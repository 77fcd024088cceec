/* paired_test.h: a sequential paired t-test of a patch. Each pair is one run without the patch and one with
 * it. The test gives the speed-up, and checks that the losses stay the same. See docs/prove.md. */
#pragma once

#include "base/stats.h"
#include "compare/trials/trial_sample.h"

typedef enum {
    HS_FASTER,
    HS_NO_CHANGE,
    HS_SLOWER,
    HS_CHANGES_RESULTS,
    HS_FAILED,
    HS_UNDECIDED, /* It is faster, but its results could not be checked. */
    HS_VERDICTS,
} hs_verdict;

/* What a patch is expected to do to the losses. */
typedef enum {
    HS_EFFECT_NONE,       /* The arithmetic is the same. */
    HS_EFFECT_ROUNDS,     /* It rounds differently. */
    HS_EFFECT_RESHUFFLES, /* It draws other random numbers. */
    HS_EFFECT_ALTERS,     /* It changes the optimisation, so its verdict is always HS_CHANGES_RESULTS. */
    HS_EFFECTS,
} hs_effect;

/* What a patch did to the losses. */
typedef enum {
    HS_LOSSES_UNSEEN, /* A side recorded no loss. */
    HS_LOSSES_IDENTICAL,
    HS_LOSSES_ROUNDED,
    HS_LOSSES_WITHIN_REPEATS, /* They differ about as much as between runs with the same seeds. */
    HS_LOSSES_WITHIN_SEEDS,   /* They differ about as much as between seeds. */
    HS_LOSSES_DIFFERENT,
    HS_AGREEMENTS,
} hs_loss_agreement;

enum { HS_MIN_PAIRS = 3, HS_MAX_PAIRS = 7, HS_LOSS_PARTS = 20 };

/* The two runs of a pair have the same seeds, and different pairs have different seeds. */
typedef struct {
    hs_trial_sample samples[HS_MAX_PAIRS][HS_SIDES];
    size_t len;
    hs_effect effect;
    hs_patch_scope scope;
    double batch_ratio; /* The factor by which the patch is meant to change the batch size. */
    /* The losses of a second unpatched run with each pair's seeds. Empty unless hs_pair_needs_repeat. */
    hs_losses repeats[HS_MAX_PAIRS];
} hs_pairs;

/* Means over one side of the pairs. Times are at the machine speed of the unpatched runs. */
typedef struct {
    double step_ns;
    double samples_per_s; /* 0 if unknown. */
    int64_t peak_bytes, device_bytes;
    double losses[HS_LOSS_PARTS]; /* Means over equal parts of the first pair's run. */
    size_t loss_len;
} hs_side_stats;

typedef struct {
    hs_verdict verdict;
    hs_ratio speedup;
    hs_loss_agreement agreement;
    double loss_distance;   /* The root mean square of hs_losses_distance within pairs. */
    double seed_distance;   /* Likewise between the unpatched runs of different pairs. */
    double repeat_distance; /* Likewise between an unpatched run and its repeat; NaN if there is none. */
    hs_side_stats sides[HS_SIDES];
    size_t pairs;
    bool is_settled; /* No more pairs are needed, or allowed. */
} hs_trial_result;

/* Whether the pair at `index` needs a second unpatched run with its seeds. That is so if the patch must keep
 * the losses, from the first pair whose losses differ: the cause may be the job's own nondeterminism. */
bool hs_pair_needs_repeat(const hs_pairs *pairs, size_t index);
/* Tests the pairs so far, which must be at least two. Call it after each pair until the result is settled. */
hs_trial_result hs_paired_test(const hs_pairs *pairs);
/* Returns the ratio of the runs' throughputs in samples a second, at equal machine speed. If `batch_ratio` is
 * not 1 and both runs counted their samples, those counts replace it. */
double hs_trial_sample_speedup(const hs_trial_sample *before, const hs_trial_sample *after,
                               double batch_ratio, hs_patch_scope scope);
