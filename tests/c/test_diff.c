/* Checks the paired statistic, and the estimates of diff, against simulated runs. */
#include "check.h"
#include "compare/paired.h"
#include "compare/runs/step_change.h"

#include <math.h>

enum { TRIALS = 10000, MAX_RUNS = 8 };

static double normal(void) {
    double radius = sqrt(-2 * log((random_below(1000000) + 1) / 1e6));
    return radius * cos(2 * M_PI * random_below(1000000) / 1e6);
}

static bool covers(hs_ratio found, double truth) {
    return found.low < truth && truth < found.high;
}

/* How often the interval holds the truth, if pairs vary by `understatement` times their stated error. */
static double paired_coverage(size_t len, double understatement) {
    int covered = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        hs_estimate pairs[MAX_RUNS];
        for (size_t i = 0; i < len; i++)
            pairs[i] = (hs_estimate){log(2) + 0.02 * understatement * normal(), 0.02, 30};
        covered += covers(hs_ratio_of(hs_paired_mean(pairs, len), HS_CONFIDENCE), 2);
    }
    return hs_share(covered, TRIALS);
}

static void test_the_paired_interval_covers_the_truth(void) {
    static const size_t counts[] = {2, 3, 5, MAX_RUNS};
    for (size_t i = 0; i < HS_COUNT(counts); i++) {
        size_t len = counts[i];
        double right = paired_coverage(len, 1), low = paired_coverage(len, 1.5),
               far_too_low = paired_coverage(len, 3);
        printf("%zu pairs cover %.3f; %.3f at 1.5 times the stated error; %.3f at 3 times\n", len, right, low,
               far_too_low);
        CHECK(right >= 0.95 && low >= 0.94 && far_too_low >= (len == 2 ? 0.85 : 0.9));
    }
}

static double margin_of(const hs_estimate *pairs, size_t len) {
    hs_ratio ratio = hs_ratio_of(hs_paired_mean(pairs, len), HS_CONFIDENCE);
    return log(ratio.high / ratio.value);
}

static void test_pairs_that_agree_narrow_the_interval_and_others_widen_it(void) {
    hs_estimate agree[] = {{0.10, 0.02, 30}, {0.12, 0.02, 30}, {0.11, 0.02, 30}};
    hs_estimate only = hs_paired_mean(agree, 1);
    CHECK(only.value == 0.10 && only.error == 0.02 && only.dof == 30);
    CHECK(margin_of(agree, 2) < margin_of(agree, 1) && margin_of(agree, 3) < margin_of(agree, 2));
    hs_estimate disagree[] = {{0.10, 0.02, 30}, {0.20, 0.02, 30}};
    CHECK(margin_of(disagree, 2) > 3 * margin_of(agree, 2));
    hs_estimate exact[] = {{0.1, 0, INFINITY}, {0.1, 0, INFINITY}};
    CHECK(margin_of(exact, 2) == 0);
}

/* A job that fetches and computes, whose blocks are slower and faster in turn, by the share `swing`. */
static hs_step_timing timing(double fetch_ns, double compute_ns, double swing) {
    hs_step_timing t = {
        .steps = 80, .block_count = HS_MAX_TIMING_BLOCKS, .thread.ran = 1, .threads = 2, .ranks = 1};
    t.whole.phase_ns[HS_PHASE_FETCH] = fetch_ns;
    t.whole.phase_ns[HS_PHASE_FORWARD] = compute_ns / 3;
    t.whole.phase_ns[HS_PHASE_BACKWARD] = 2 * compute_ns / 3;
    for (size_t i = 0; i < t.block_count; i++)
        for (int phase = 0; phase < HS_PHASES; phase++)
            t.blocks[i].phase_ns[phase] = t.whole.phase_ns[phase] * (i % 2 ? 1 + swing : 1 - swing);
    return t;
}

/* How often the interval holds the true ratio, if steady runs differ from each other by `deviation`. */
static double run_coverage(size_t before_len, size_t after_len, double deviation) {
    enum { DIFFS = 2000 };
    hs_step_timing runs[HS_SIDES][MAX_RUNS];
    hs_step_timings before = {runs[HS_BEFORE], before_len}, after = {runs[HS_AFTER], after_len};
    int covered = 0;
    for (int trial = 0; trial < DIFFS; trial++) {
        for (size_t i = 0; i < MAX_RUNS; i++) {
            runs[HS_BEFORE][i] = timing(0, 1e6 * exp(deviation * normal()), 0);
            runs[HS_AFTER][i] = timing(0, 1.2e6 * exp(deviation * normal()), 0);
        }
        covered += covers(hs_step_change_of(&before, &after).ratio, 1.2);
    }
    return hs_share(covered, DIFFS);
}

static void test_the_spread_between_runs_sets_the_interval(void) {
    static const size_t counts[][HS_SIDES] = {{3, 3}, {3, 5}, {1, 4}, {4, 1}};
    for (size_t i = 0; i < HS_COUNT(counts); i++) {
        double coverage = run_coverage(counts[i][HS_BEFORE], counts[i][HS_AFTER], 0.15);
        CHECK(coverage > 0.92 && coverage < 0.99);
    }
}

static void test_the_calibration_is_taken_out_of_each_of_several_runs(void) {
    static const double slowness[HS_SIDES][3] = {{1.5, 1, 1.1}, {1, 1.3, 1}};
    hs_step_timing runs[HS_SIDES][3];
    for (hs_side side = 0; side < HS_SIDES; side++) {
        for (size_t i = 0; i < 3; i++) {
            runs[side][i] = timing(0, (side == HS_AFTER ? 1.2e6 : 1e6) * slowness[side][i], 0);
            runs[side][i].calibration_ns = 30000 * slowness[side][i];
        }
    }
    hs_step_timings before = {runs[HS_BEFORE], 3}, after = {runs[HS_AFTER], 3};
    hs_ratio ratio = hs_step_change_of(&before, &after).ratio;
    CHECK(fabs(ratio.value - 1.2) < 0.001 && ratio.low > 1.1);
    runs[HS_AFTER][2].calibration_ns = 0;
    hs_step_change by_clock = hs_step_change_of(&before, &after);
    CHECK(by_clock.machine_ratio == 1 && by_clock.ratio.low < 1);
}

static hs_step_change rough_change(hs_step_timing before, hs_step_timing after) {
    return hs_step_change_of(&(hs_step_timings){&before, 1}, &(hs_step_timings){&after, 1});
}

static bool rises(hs_step_timing before, hs_step_timing after) {
    return hs_ratio_rises(rough_change(before, after).ratio, HS_MIN_CHANGE);
}

static void test_one_pair_allows_for_what_its_runs_show_of_the_machine(void) {
    hs_step_timing before = timing(4e6, 6e6, 0), slow = timing(5e6, 7.5e6, 0);
    before.calibration_ns = slow.calibration_ns = 30000;
    CHECK(rises(before, slow));
    hs_step_timing throttled = slow, queued = slow, faulting = slow;
    throttled.calibration_ns *= 1.25;
    hs_step_change change = rough_change(before, throttled);
    CHECK(fabs(change.ratio.value - 1) < 0.01 && fabs(change.machine_ratio - 1.25) < 0.01);
    queued.thread.queued = 0.2;
    faulting.fault_share = 0.2;
    CHECK(!rises(before, queued) && !rises(before, faulting));
}

static void test_the_jobs_own_change_is_not_blamed_on_the_machine(void) {
    CHECK(fabs(rough_change(timing(7e6, 3e6, 0.4), timing(1e5, 9.8e6, 0.4)).ratio.value - 0.99) < 0.001);
    /* Compute is slower. That is not a slower machine with a faster fetch. */
    CHECK(rough_change(timing(8e6, 2e6, 0.1), timing(7.9e6, 2.25e6, 0.1)).ratio.value > 1);

    hs_step_timing before = timing(4e6, 6e6, 0.1), after = timing(2.4e6, 6.6e6, 0.1);
    CHECK(fabs(rough_change(before, after).machine_ratio - 1.1) < 0.001);
    after.workers = 2;
    hs_step_change change = rough_change(before, after);
    CHECK(change.parallelism_changed && change.machine_ratio == 1 && fabs(change.ratio.value - 0.9) < 0.001);
}

int main(void) {
    test_the_paired_interval_covers_the_truth();
    test_pairs_that_agree_narrow_the_interval_and_others_widen_it();
    test_the_spread_between_runs_sets_the_interval();
    test_the_calibration_is_taken_out_of_each_of_several_runs();
    test_one_pair_allows_for_what_its_runs_show_of_the_machine();
    test_the_jobs_own_change_is_not_blamed_on_the_machine();
    return 0;
}
