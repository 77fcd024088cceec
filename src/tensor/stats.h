/* stats.h: the statistics of tensors in main memory, in one pass. Sums are kept in double precision or
 * better, so they neither overflow nor cancel where float32's would. The result does not depend on the number
 * of threads. */
#pragma once

#include "base/base.h"

typedef enum { HS_FLOAT32, HS_FLOAT64, HS_FLOAT16, HS_BFLOAT16, HS_DTYPES } hs_dtype;

enum { HS_MOST_DIMENSIONS = 64 };

/* Borrowed values. Strides count elements, and are not negative. */
typedef struct {
    const void *data;
    hs_dtype dtype;
    int dimensions;
    const int64_t *sizes, *strides;
    int64_t unstored_zeros; /* Of a sparse tensor. */
} hs_tensor;

/* All but the counts are of the finite values alone. Zero-initialised, it is that of no values. */
typedef struct {
    int64_t finite, zeros, nans, infinities;
    double least, most;
    long double sum, magnitudes, squares;
    long double scatter; /* The squares of the distances from the mean. */
} hs_moments;

typedef struct {
    double norm, mean, deviation,
        mean_magnitude; /* The deviation is a sample's, as torch's is; 0 of one value. */
} hs_stats;

/* Runs work on several threads, as hs_run_threads does. */
typedef void hs_team(unsigned count, void *(*work)(void *), void *context);

/* Fills `out[i]` for each tensor. False for lack of memory. */
HS_MUST_USE bool hs_tensors_measure(const hs_tensor *tensors, size_t count, hs_team *team, unsigned threads,
                                    hs_moments *out);
void hs_moments_add(hs_moments *sum, const hs_moments *more);
void hs_moments_add_zeros(hs_moments *sum, int64_t zeros);
/* NaN where there is no finite value, but for the norm. */
hs_stats hs_stats_of(const hs_moments *moments);
/* One value, widened. */
double hs_value_at(const void *data, hs_dtype dtype);
