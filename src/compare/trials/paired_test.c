/* paired_test.c: the statistics of a trial. Speed-ups are tested as logarithms, since noise multiplies a
 * time. */
#include "compare/trials/paired_test.h"

#include <math.h>

/* Testing after every pair raises the rate of false positives. Stopping early only at EARLY_CONFIDENCE, and
 * drawing the interval at FINAL_CONFIDENCE, keeps all the tests together at HS_CONFIDENCE. */
#define EARLY_CONFIDENCE 0.99
#define FINAL_CONFIDENCE 0.975
/* A floor for the deviation of the speed-ups: processes agree more closely than this only by chance. */
#define MIN_DEVIATION 0.01
/* A test may be given up as futile only if the change in speed is likely under this. */
#define SMALL_CHANGE 0.08
/* Relative differences in loss that count as rounding. The strict one is for a patch that keeps the
 * arithmetic. */
#define ROUNDING 1e-3
#define STRICT_ROUNDING 1e-4
/* The distance that is allowed, as a multiple of that between seeds or between repeats of one seed. Repeats
 * get more room: their distance grows from rounding errors, and so varies more from run to run. */
enum { WITHIN_SEEDS = 2, WITHIN_REPEATS = 3 };
/* At this multiple of the allowed distance, more pairs are unlikely to change the verdict. */
enum { CLEARLY_APART = 2 };

double hs_trial_sample_speedup(const hs_trial_sample *before, const hs_trial_sample *after,
                               double batch_ratio, hs_patch_scope scope) {
    if (batch_ratio != 1 && before->samples > 0 && after->samples > 0)
        batch_ratio = after->samples / before->samples;
    return batch_ratio * before->step_ns / hs_trial_sample_adjusted_ns(after, before, scope);
}

bool hs_pair_needs_repeat(const hs_pairs *pairs, size_t index) {
    if (pairs->effect != HS_EFFECT_NONE)
        return false;
    for (size_t i = 0; i <= index; i++) {
        const hs_trial_sample *pair = pairs->samples[i];
        if (hs_losses_gap(&pair[HS_BEFORE].losses, &pair[HS_AFTER].losses) > STRICT_ROUNDING)
            return true;
    }
    return false;
}

static hs_side_stats side_stats_of(const hs_pairs *pairs, hs_side side) {
    const hs_trial_sample *first = &pairs->samples[0][side];
    hs_side_stats stats = {0};
    hs_running_stats time = {0}, peak = {0}, device = {0};
    for (size_t i = 0; i < pairs->len; i++) {
        hs_running_stats_add(&time,
                             log(hs_trial_sample_adjusted_ns(&pairs->samples[i][side],
                                                             &pairs->samples[i][HS_BEFORE], pairs->scope)));
        hs_running_stats_add(&peak, (double)pairs->samples[i][side].peak_bytes);
        hs_running_stats_add(&device, (double)pairs->samples[i][side].device_bytes);
    }
    stats.step_ns = exp(time.mean);
    stats.samples_per_s = first->samples * HS_SECOND / stats.step_ns;
    stats.peak_bytes = llround(peak.mean);
    stats.device_bytes = llround(device.mean);
    stats.loss_len = hs_losses_means(&first->losses, first->losses.len, stats.losses, HS_LOSS_PARTS);
    return stats;
}

/* Returns NaN if no pair has a repeat. One whose loss is finite in only one run is left out, since an
 * infinite distance would allow any patch. */
static double repeat_distance_of(const hs_pairs *pairs) {
    hs_running_stats squares = {0};
    for (size_t i = 0; i < pairs->len; i++) {
        double distance = hs_losses_distance(&pairs->samples[i][HS_BEFORE].losses, &pairs->repeats[i]);
        if (pairs->repeats[i].len && isfinite(distance))
            hs_running_stats_add(&squares, pow(distance, 2));
    }
    return squares.count ? sqrt(squares.mean) : NAN;
}

/* Fills in the result's distances. Returns the largest gap between two losses of one step in any pair. */
static double measure_losses(const hs_pairs *pairs, hs_trial_result *result) {
    double max_gap = 0, count = (double)pairs->len, within_pairs = 0, between_seeds = 0;
    for (size_t i = 0; i < pairs->len; i++) {
        const hs_losses *before = &pairs->samples[i][HS_BEFORE].losses,
                        *after = &pairs->samples[i][HS_AFTER].losses;
        max_gap = fmax(max_gap, hs_losses_gap(before, after));
        within_pairs += pow(hs_losses_distance(before, after), 2) / count;
        for (size_t other = 0; other < i; other++) {
            double distance = hs_losses_distance(&pairs->samples[other][HS_BEFORE].losses, before);
            between_seeds += pow(distance, 2) * 2 / count / (count - 1);
        }
    }
    result->loss_distance = sqrt(within_pairs);
    result->seed_distance = sqrt(between_seeds);
    result->repeat_distance = repeat_distance_of(pairs);
    return max_gap;
}

/* Sets the result's agreement. Returns false if the losses differ by a margin that more pairs might close. */
static bool compare_losses(const hs_pairs *pairs, hs_trial_result *result) {
    const hs_trial_sample *first = &pairs->samples[0][HS_BEFORE];
    if (!first->losses.len || !pairs->samples[0][HS_AFTER].losses.len)
        return true;
    double gap = measure_losses(pairs, result), distance = result->loss_distance;
    /* A patch that keeps the arithmetic keeps the random numbers too, so other seeds say nothing about it. */
    bool is_strict = pairs->effect == HS_EFFECT_NONE;
    double allowed =
        is_strict ? WITHIN_REPEATS * result->repeat_distance : WITHIN_SEEDS * result->seed_distance;
    bool may_vary = pairs->effect != HS_EFFECT_ALTERS && isfinite(distance) && !isnan(allowed);
    bool is_rounded = is_strict ? gap <= STRICT_ROUNDING : gap <= ROUNDING || distance <= STRICT_ROUNDING;
    if (gap == 0)
        result->agreement = HS_LOSSES_IDENTICAL;
    else if (is_rounded)
        result->agreement = HS_LOSSES_ROUNDED;
    else if (may_vary && distance <= allowed)
        result->agreement = is_strict ? HS_LOSSES_WITHIN_REPEATS : HS_LOSSES_WITHIN_SEEDS;
    else
        result->agreement = HS_LOSSES_DIFFERENT;
    if (result->agreement != HS_LOSSES_DIFFERENT || !may_vary)
        return true;
    /* One or two repeats may agree closely by chance. */
    bool has_enough_repeats = pairs->len >= HS_MIN_PAIRS && pairs->repeats[pairs->len - HS_MIN_PAIRS].len;
    return (!is_strict || has_enough_repeats) && distance > CLEARLY_APART * allowed;
}

static hs_verdict verdict_by_speed(hs_ratio speedup) {
    if (hs_ratio_rises(speedup, HS_MIN_CHANGE))
        return HS_FASTER;
    if (hs_ratio_falls(speedup, HS_MIN_CHANGE))
        return HS_SLOWER;
    return HS_NO_CHANGE;
}

/* Whether any change is likely small, and would not be significant even with the full number of pairs and
 * half the deviation. */
static bool is_futile(const hs_running_stats *logs) {
    hs_estimate best_case = hs_estimate_mean(logs, MIN_DEVIATION);
    bool is_small = fabs(best_case.value) + best_case.error < SMALL_CHANGE;
    best_case.error *= sqrt((double)logs->count / HS_MAX_PAIRS) / 2;
    best_case.dof = HS_MAX_PAIRS - 1;
    return is_small && verdict_by_speed(hs_ratio_of(best_case, FINAL_CONFIDENCE)) == HS_NO_CHANGE;
}

hs_trial_result hs_paired_test(const hs_pairs *pairs) {
    assert(pairs->len >= 2 && pairs->len <= HS_MAX_PAIRS);
    hs_trial_result result = {.pairs = pairs->len,
                              .sides = {side_stats_of(pairs, HS_BEFORE), side_stats_of(pairs, HS_AFTER)}};
    hs_running_stats logs = {0};
    for (size_t i = 0; i < pairs->len; i++)
        hs_running_stats_add(
            &logs, log(hs_trial_sample_speedup(&pairs->samples[i][HS_BEFORE], &pairs->samples[i][HS_AFTER],
                                               pairs->batch_ratio, pairs->scope)));
    hs_estimate estimate = hs_estimate_mean(&logs, MIN_DEVIATION);
    result.speedup = hs_ratio_of(estimate, FINAL_CONFIDENCE);
    bool losses_are_clear = compare_losses(pairs, &result);
    bool changes_results = pairs->effect == HS_EFFECT_ALTERS || result.agreement == HS_LOSSES_DIFFERENT;
    result.verdict = changes_results ? HS_CHANGES_RESULTS : verdict_by_speed(result.speedup);
    if (result.verdict == HS_FASTER && result.agreement == HS_LOSSES_UNSEEN)
        result.verdict = HS_UNDECIDED;
    bool speed_is_clear =
        verdict_by_speed(hs_ratio_of(estimate, EARLY_CONFIDENCE)) != HS_NO_CHANGE || is_futile(&logs);
    result.is_settled =
        pairs->len == HS_MAX_PAIRS || (pairs->len >= HS_MIN_PAIRS && losses_are_clear && speed_is_clear);
    return result;
}
