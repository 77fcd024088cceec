/* stats.h: quantiles, running means, and confidence intervals for the ratio of two timings. Noise multiplies
 * a time, so ratios are estimated from logarithms. */
#pragma once

#include "base/base.h"

/* Returns the value below which `share` (0 to 1) of the values lie, interpolated; 0 if there are none.
 * Reorders `values`, in expected linear time. */
int64_t hs_quantile(int64_t *values, size_t len, double share);
/* Sorts `values`, which must not be empty, and returns their median. */
double hs_median(double *values, size_t len);
/* Estimates the standard deviation from the median absolute deviation, which a few outliers do not move.
 * Overwrites `values`, which must not be empty. */
double hs_robust_deviation(double *values, size_t len);

/* A running mean and variance, by Welford's method. Zero-initialise it. */
typedef struct {
    int64_t count;
    double mean;
    double squares; /* The sum of squared distances from the mean. */
} hs_running_stats;

void hs_running_stats_add(hs_running_stats *stats, double value);

/* A logarithm, its standard error, and the degrees of freedom of that error. */
typedef struct {
    double value, error, dof;
} hs_estimate;

/* Estimates the mean of two or more logarithms. A few values can agree by chance, so their standard deviation
 * is taken to be at least `min_deviation`. */
hs_estimate hs_estimate_mean(const hs_running_stats *logs, double min_deviation);
/* Returns a - b for independent estimates, with Welch-Satterthwaite degrees of freedom. */
hs_estimate hs_estimate_minus(hs_estimate a, hs_estimate b);

/* A ratio and its confidence interval. */
typedef struct {
    double value, low, high;
} hs_ratio;

/* The two sides of a comparison. */
typedef enum { HS_BEFORE, HS_AFTER, HS_SIDES } hs_side;

/* A relative change in speed below this is reported as no change. */
#define HS_MIN_CHANGE 0.03
/* The confidence level of every interval that is shown. */
#define HS_CONFIDENCE 0.95

/* Turns the estimate of a logarithm into a ratio with an interval at that confidence. */
hs_ratio hs_ratio_of(hs_estimate estimate, double confidence);
/* Returns the two-sided critical value of Student's t distribution. `dof` is rounded down, to at least 1. */
double hs_student_t(double confidence, double dof);

/* Whether the whole interval is above 1, and the ratio is at least 1 + min_change. */
static inline bool hs_ratio_rises(hs_ratio ratio, double min_change) {
    return ratio.low > 1 && ratio.value >= 1 + min_change;
}

/* Whether the whole interval is below 1, and the ratio is at most 1 / (1 + min_change). */
static inline bool hs_ratio_falls(hs_ratio ratio, double min_change) {
    return ratio.high < 1 && ratio.value * (1 + min_change) <= 1;
}
