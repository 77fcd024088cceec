/* Checks Student's t against a printed table, and the verdicts of prove against simulated runs. */
#include "check.h"
#include "compare/trials/paired_test.h"
#include "render/proof/proof.h"

#include <math.h>

enum { TRIALS = 2000, LOSSES = 40 };

static double normal(void) {
    double radius = sqrt(-2 * log((random_below(1000000) + 1) / 1e6));
    return radius * cos(2 * M_PI * random_below(1000000) / 1e6);
}

static void test_student(void) {
    static const double table[][3] = {{0.95, 1, 12.706},      {0.95, 2, 4.303}, {0.95, 5, 2.571},
                                      {0.99, 6, 3.707},       {0.98, 3, 4.541}, {0.95, 30, 2.042},
                                      {0.95, INFINITY, 1.962}};
    for (size_t i = 0; i < HS_COUNT(table); i++)
        CHECK(fabs(hs_student_t(table[i][0], table[i][1]) - table[i][2]) < 0.001);
}

/* Runs pairs until the test is settled. `noise` and `machine_noise` are deviations of a step time's
 * logarithm; only the second shows in the control timing too. */
static hs_trial_result simulate(double speedup, double noise, double machine_noise) {
    static double loss = 1;
    hs_pairs pairs = {.batch_ratio = 1};
    hs_trial_result result = {0};
    while (!result.is_settled) {
        for (hs_side side = 0; side < HS_SIDES; side++) {
            double slowness = exp(machine_noise * normal());
            pairs.samples[pairs.len][side] =
                (hs_trial_sample){.step_ns = 1e6 * slowness * exp(noise * normal()) / (side ? speedup : 1),
                                  .control_ns = {slowness},
                                  .cpu_share = 1,
                                  .losses = {.at = &loss, .len = 1}};
        }
        pairs.len++;
        if (pairs.len > 1)
            result = hs_paired_test(&pairs);
    }
    return result;
}

static double verdict_rate(hs_verdict verdict, double speedup, double noise, double machine_noise) {
    int count = 0;
    for (int i = 0; i < TRIALS; i++)
        count += simulate(speedup, noise, machine_noise).verdict == verdict;
    return hs_share(count, TRIALS);
}

static void test_speeds(void) {
    CHECK(verdict_rate(HS_NO_CHANGE, 1, 0.01, 0) > 0.99);
    CHECK(verdict_rate(HS_NO_CHANGE, 1, 0.05, 0.1) >= 0.95);
    CHECK(verdict_rate(HS_NO_CHANGE, 1, 0.15, 0) >= 0.95);
    CHECK(verdict_rate(HS_FASTER, 1.15, 0.04, 0.2) > 0.9);
    CHECK(verdict_rate(HS_SLOWER, 0.7, 0.1, 0) > 0.9);
    int covered = 0;
    for (int i = 0; i < TRIALS; i++) {
        hs_ratio found = simulate(2, 0.1, 0).speedup;
        covered += found.low < 2 && 2 < found.high;
    }
    CHECK(hs_share(covered, TRIALS) > 0.93);
}

/* Seeds move each loss by 5%. The patch adds `offset` to it, and draws it anew if `reshuffles` is set. */
static hs_trial_result verdict_on_losses(hs_effect effect, double offset, bool reshuffles) {
    static double losses[HS_MAX_PAIRS][HS_SIDES][LOSSES];
    hs_pairs pairs = {.len = HS_MAX_PAIRS, .effect = effect, .batch_ratio = 1};
    for (size_t i = 0; i < pairs.len; i++) {
        for (int step = 0; step < LOSSES; step++) {
            losses[i][HS_BEFORE][step] = 1 + 0.05 * normal();
            losses[i][HS_AFTER][step] =
                offset + (reshuffles ? 1 + 0.05 * normal() : losses[i][HS_BEFORE][step]);
        }
        for (hs_side side = 0; side < HS_SIDES; side++)
            pairs.samples[i][side] =
                (hs_trial_sample){.step_ns = side ? 1e6 : 2e6, .losses = {losses[i][side], LOSSES}};
    }
    return hs_paired_test(&pairs);
}

static void test_losses(void) {
    CHECK(verdict_on_losses(HS_EFFECT_NONE, 0, false).agreement == HS_LOSSES_IDENTICAL);
    CHECK(verdict_on_losses(HS_EFFECT_ROUNDS, 1e-6, false).agreement == HS_LOSSES_ROUNDED);
    hs_trial_result reshuffled = verdict_on_losses(HS_EFFECT_RESHUFFLES, 0, true);
    CHECK(reshuffled.agreement == HS_LOSSES_WITHIN_SEEDS && reshuffled.verdict == HS_FASTER);
    CHECK(verdict_on_losses(HS_EFFECT_NONE, 0, true).verdict == HS_CHANGES_RESULTS);
    CHECK(verdict_on_losses(HS_EFFECT_RESHUFFLES, 0.2, true).verdict == HS_CHANGES_RESULTS);
    CHECK(verdict_on_losses(HS_EFFECT_ROUNDS, NAN, false).verdict == HS_CHANGES_RESULTS);
    CHECK(verdict_on_losses(HS_EFFECT_ALTERS, 0, false).verdict == HS_CHANGES_RESULTS);
}

/* Fills `losses` with the curve of one seed, plus nondeterminism: a drift of about the size `noise`, which
 * grows over the run. */
static hs_losses noisy_run(double *losses, const double *curve, double noise) {
    double drift = noise * normal();
    for (int step = 0; step < LOSSES; step++)
        losses[step] = curve[step] + drift * step / LOSSES;
    return (hs_losses){.at = losses, .len = LOSSES};
}

/* Tries a patch that must keep the losses, until the test is settled. Seeds move each loss by 5%. A patch
 * that `changes_data` moves it as another seed would. */
static hs_trial_result simulate_keeping(double noise, bool changes_data) {
    static double losses[HS_MAX_PAIRS][HS_SIDES][LOSSES], repeats[HS_MAX_PAIRS][LOSSES];
    hs_pairs pairs = {.effect = HS_EFFECT_NONE, .batch_ratio = 1};
    hs_trial_result result = {0};
    while (!result.is_settled) {
        double curves[HS_SIDES][LOSSES];
        for (int step = 0; step < LOSSES; step++) {
            curves[HS_BEFORE][step] = 1 + 0.05 * normal();
            curves[HS_AFTER][step] = changes_data ? 1 + 0.05 * normal() : curves[HS_BEFORE][step];
        }
        size_t i = pairs.len;
        for (hs_side side = 0; side < HS_SIDES; side++)
            pairs.samples[i][side] = (hs_trial_sample){
                .step_ns = side ? 1e6 : 2e6, .losses = noisy_run(losses[i][side], curves[side], noise)};
        if (hs_pair_needs_repeat(&pairs, i))
            pairs.repeats[i] = noisy_run(repeats[i], curves[HS_BEFORE], noise);
        pairs.len++;
        if (pairs.len > 1)
            result = hs_paired_test(&pairs);
    }
    return result;
}

static double rate_of_passing(double noise, bool changes_data) {
    int count = 0;
    for (int i = 0; i < TRIALS; i++)
        count += simulate_keeping(noise, changes_data).verdict == HS_FASTER;
    return hs_share(count, TRIALS);
}

static void test_a_patch_that_keeps_the_losses_is_judged_against_repeats_of_one_seed(void) {
    CHECK(rate_of_passing(0, true) == 0);
    CHECK(rate_of_passing(1e-3, true) == 0);
    CHECK(rate_of_passing(1e-4, false) > 0.97);
    CHECK(rate_of_passing(1e-3, false) > 0.97);
    CHECK(rate_of_passing(2e-2, false) > 0.97);
    CHECK(simulate_keeping(1e-2, false).agreement == HS_LOSSES_WITHIN_REPEATS);
    hs_trial_result deterministic = simulate_keeping(0, false);
    CHECK(deterministic.agreement == HS_LOSSES_IDENTICAL && isnan(deterministic.repeat_distance));
}

static hs_trial_result verdict_without_losses(double speedup) {
    hs_pairs pairs = {.len = HS_MIN_PAIRS, .batch_ratio = 1};
    for (size_t i = 0; i < pairs.len; i++) {
        pairs.samples[i][HS_BEFORE].step_ns = 1e6 * speedup;
        pairs.samples[i][HS_AFTER].step_ns = 1e6;
    }
    return hs_paired_test(&pairs);
}

static void test_a_speedup_with_no_loss_seen_is_undecided(void) {
    CHECK(verdict_without_losses(1).verdict == HS_NO_CHANGE);
    CHECK(verdict_without_losses(0.5).verdict == HS_SLOWER);
    hs_finding finding = {.rule = &hs_rule_data_loading};
    hs_trial trial = {.finding = &finding,
                      .chosen = {.title = "num_workers=2", .patches = 1},
                      .patch = "",
                      .result = verdict_without_losses(2)};
    CHECK(trial.result.verdict == HS_UNDECIDED && trial.result.is_settled);

    hs_proof proof = {.trials = {.at = &trial, .len = 1}};
    hs_text out = {0};
    hs_proof_text(&proof, &(hs_terminal){.out = &out});
    CHECK(strstr(hs_text_string(&out), "data-loading: undecided, 2.00x"));
    CHECK(strstr(hs_text_string(&out), "--apply=data-loading"));
    CHECK(strstr(hs_text_string(&out), "its results could not be checked"));
    hs_text_free(&out);
}

int main(void) {
    test_student();
    test_speeds();
    test_losses();
    test_a_speedup_with_no_loss_seen_is_undecided();
    test_a_patch_that_keeps_the_losses_is_judged_against_repeats_of_one_seed();
    return 0;
}
