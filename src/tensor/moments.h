/* moments.h: the sums that summarise a set of floating-point values, and the statistics derived from them.
 * Sums are kept in double precision or better, so they neither overflow nor cancel where float32's would. */
#pragma once

#include "base/base.h"

/* Everything but `nans` and `infinities` covers the finite values only. Zero-initialised, it describes no
 * values. */
typedef struct {
    int64_t finite, zeros, nans, infinities; /* Counts. `finite` includes `zeros`. */
    double min, max;
    long double sum, abs_sum, square_sum;
    long double m2; /* The sum of squared distances from the mean. */
} hs_moments;

typedef struct {
    double norm, mean;
    double deviation; /* The sample standard deviation, as in torch; 0 for a single value. */
    double mean_magnitude;
} hs_tensor_stats;

/* Merges the values that `more` describes into `total`. */
void hs_moments_add(hs_moments *total, const hs_moments *more);
/* Adds `zeros` values of 0 to `total`. */
void hs_moments_add_zeros(hs_moments *total, int64_t zeros);
/* Derives the statistics. With no finite value, the norm is 0 and the others are NaN. */
hs_tensor_stats hs_tensor_stats_of(const hs_moments *moments);
