#include "compare/trials/paired_test.h"

#include <math.h>

/* Each look at the pairs so far is a chance to be fooled. With the first of these to stop early, and the
 * second for the interval, all looks together hold to HS_CONFIDENCE. */
#define EARLY_CONFIDENCE 0.99
#define FINAL_CONFIDENCE 0.975
/* No two processes agree better than this, but by luck. */
#define LEAST_DEVIATION 0.01
#define SMALL_CHANGE 0.08
/* Shares of the losses' size. A patch that keeps the arithmetic is held to the second. */
#define ROUNDING 1e-3
#define STRICT_ROUNDING 1e-4
/* Multiples of the distance between seeds. */
enum { WITHIN_SEEDS = 2, CLEARLY_APART = 4 };

double hs_lap_speedup(const hs_lap *before, const hs_lap *after, double growth, hs_patch_scope reach) {
    if (growth != 1 && before->samples > 0 && after->samples > 0)
        growth = after->samples / before->samples;
    return growth * before->step_ns / hs_lap_step_like(after, before, reach);
}

/* Whether two laps with the same seeds did the same arithmetic, as far as their losses show. */
static bool laps_agree(const hs_lap *a, const hs_lap *b) {
    return hs_losses_gap(&a->losses, &b->losses) <= STRICT_ROUNDING;
}

static hs_figures figures_of(const hs_pairs *pairs, hs_side side) {
    const hs_lap *first = &pairs->laps[0][side];
    hs_figures figures = {0};
    hs_spread time = {0}, peak = {0}, device = {0};
    for (size_t i = 0; i < pairs->len; i++) {
        hs_spread_add(&time,
                      log(hs_lap_step_like(&pairs->laps[i][side], &pairs->laps[i][HS_BEFORE], pairs->reach)));
        hs_spread_add(&peak, (double)pairs->laps[i][side].peak_bytes);
        hs_spread_add(&device, (double)pairs->laps[i][side].device_bytes);
    }
    figures.step_ns = exp(time.mean);
    figures.samples_per_s = first->samples * HS_SECOND / figures.step_ns;
    figures.peak_bytes = llround(peak.mean);
    figures.device_bytes = llround(device.mean);
    figures.loss_len = hs_losses_means(&first->losses, first->losses.len, figures.losses, HS_LOSS_PARTS);
    return figures;
}

/* Returns whether that is clear. */
static bool compare_losses(const hs_pairs *pairs, hs_judgement *j) {
    const hs_lap *first = &pairs->laps[0][HS_BEFORE];
    if (!first->losses.len || !pairs->laps[0][HS_AFTER].losses.len)
        return true;
    double gap = 0, count = (double)pairs->len, patched = 0, reseeded = 0;
    for (size_t i = 0; i < pairs->len; i++) {
        const hs_losses *before = &pairs->laps[i][HS_BEFORE].losses,
                        *after = &pairs->laps[i][HS_AFTER].losses;
        gap = fmax(gap, hs_losses_gap(before, after));
        patched += pow(hs_losses_distance(before, after), 2) / count;
        for (size_t other = 0; other < i; other++)
            reseeded += pow(hs_losses_distance(&pairs->laps[other][HS_BEFORE].losses, before), 2) * 2 /
                        count / (count - 1);
    }
    j->loss_distance = sqrt(patched);
    j->seed_distance = sqrt(reseeded);
    bool is_strict = pairs->effect == HS_KEEPS && laps_agree(first, pairs->repeated);
    bool may_vary = !is_strict && pairs->effect != HS_ALTERS && isfinite(j->loss_distance);
    bool is_rounded =
        is_strict ? gap <= STRICT_ROUNDING : gap <= ROUNDING || j->loss_distance <= STRICT_ROUNDING;
    j->agreement = gap == 0                                                          ? HS_IDENTICAL
                   : is_rounded                                                      ? HS_ROUNDED
                   : may_vary && j->loss_distance <= WITHIN_SEEDS * j->seed_distance ? HS_WITHIN_SEEDS
                                                                                     : HS_DIFFERENT;
    return j->agreement != HS_DIFFERENT || !may_vary || j->loss_distance > CLEARLY_APART * j->seed_distance;
}

static hs_verdict by_speed(hs_ratio speedup) {
    return hs_ratio_rises(speedup, HS_LEAST_CHANGE)   ? HS_FASTER
           : hs_ratio_falls(speedup, HS_LEAST_CHANGE) ? HS_SLOWER
                                                      : HS_NO_CHANGE;
}

/* Whether any change is likely small, and the pairs that are left could show none even if they were steadier.
 */
static bool is_futile(const hs_spread *logs) {
    hs_estimate hoped = hs_estimate_mean(logs, LEAST_DEVIATION);
    bool is_small = fabs(hoped.value) + hoped.error < SMALL_CHANGE;
    hoped.error *= sqrt((double)logs->count / HS_MOST_PAIRS) / 2;
    hoped.freedom = HS_MOST_PAIRS - 1;
    return is_small && by_speed(hs_ratio_of(hoped, FINAL_CONFIDENCE)) == HS_NO_CHANGE;
}

hs_judgement hs_judge(const hs_pairs *pairs) {
    hs_judgement j = {.pairs = pairs->len,
                      .sides = {figures_of(pairs, HS_BEFORE), figures_of(pairs, HS_AFTER)}};
    hs_spread logs = {0};
    for (size_t i = 0; i < pairs->len; i++)
        hs_spread_add(&logs, log(hs_lap_speedup(&pairs->laps[i][HS_BEFORE], &pairs->laps[i][HS_AFTER],
                                                pairs->growth, pairs->reach)));
    hs_estimate estimate = hs_estimate_mean(&logs, LEAST_DEVIATION);
    j.speedup = hs_ratio_of(estimate, FINAL_CONFIDENCE);
    bool losses_are_clear = compare_losses(pairs, &j);
    bool changes_results = pairs->effect == HS_ALTERS || j.agreement == HS_DIFFERENT;
    j.verdict = changes_results ? HS_CHANGES_RESULTS : by_speed(j.speedup);
    bool speed_is_clear =
        by_speed(hs_ratio_of(estimate, EARLY_CONFIDENCE)) != HS_NO_CHANGE || is_futile(&logs);
    j.is_settled =
        pairs->len == HS_MOST_PAIRS || (pairs->len >= HS_LEAST_PAIRS && losses_are_clear && speed_is_clear);
    return j;
}
