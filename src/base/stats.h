/* stats.h: how sure a ratio of two timings is. Noise multiplies a time, so all of this works on logarithms.
 */
#pragma once

#include "base/base.h"

/* Zero-initialise it. */
typedef struct {
    int64_t count;
    double mean, squares;
} hs_spread;

void hs_spread_add(hs_spread *spread, double value);

/* A logarithm, its standard error, and the degrees of freedom that this error rests on. */
typedef struct {
    double value, error, freedom;
} hs_estimate;

/* Of two values or more. A few may agree by luck, so they are taken to deviate by `least_deviation` at least.
 */
hs_estimate hs_estimate_mean(const hs_spread *logs, double least_deviation);
/* Of independent estimates, by Welch's rule. */
hs_estimate hs_estimate_minus(hs_estimate a, hs_estimate b);

typedef struct {
    double value, low, high;
} hs_ratio;

typedef enum { HS_BEFORE, HS_AFTER, HS_SIDES } hs_side;

/* A smaller change in speed is none. */
#define HS_LEAST_CHANGE 0.03
/* That of every interval that is shown. */
#define HS_CONFIDENCE 0.95

hs_ratio hs_ratio_of(hs_estimate estimate, double confidence);
/* The t that Student's distribution stays within, on both sides, with that confidence. */
double hs_student(double confidence, double freedom);

/* Whether its interval leaves out 1, and it is off by that share or more. */
static inline bool hs_ratio_rises(hs_ratio ratio, double least) {
    return ratio.low > 1 && ratio.value >= 1 + least;
}

static inline bool hs_ratio_falls(hs_ratio ratio, double least) {
    return ratio.high < 1 && ratio.value * (1 + least) <= 1;
}

/* The value below which that share of `values` lies, interpolated. Reorders them; takes linear time. */
int64_t hs_quantile(int64_t *values, size_t len, double share);
/* Sorts `values`, of which there is at least one. */
double hs_median(double *values, size_t len);
/* A standard deviation that a few outliers do not move. Overwrites `values`. */
double hs_robust_deviation(double *values, size_t len);
