/* Checks the paired statistic, and the estimates of diff, against simulated runs. */
#include "check.h"
#include "compare/paired.h"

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

int main(void) {
    test_the_paired_interval_covers_the_truth();
    test_pairs_that_agree_narrow_the_interval_and_others_widen_it();
    return 0;
}
