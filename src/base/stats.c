/* stats.c: order statistics, and Student's t intervals. */
#include "base/stats.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>

/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): the pivot is one of the values, and stops both scans. */

/* Hoare's quickselect: afterwards values[rank] is in its sorted place, with nothing smaller after it. The
 * pivot is chosen by a hash, so that sorted input is not the worst case. */
static void select_rank(int64_t *values, int64_t len, int64_t rank) {
    for (int64_t low = 0, high = len - 1; low < high;) {
        uint64_t offset = hs_hash_pair((uint64_t)low, (uint64_t)high) % (uint64_t)(high - low + 1);
        int64_t pivot = values[low + (int64_t)offset];
        int64_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            int64_t swapped = values[left];
            values[left] = values[right];
            values[right] = swapped;
            left++;
            right--;
        }
        if (rank > right)
            low = left;
        if (rank < left)
            high = right;
    }
}

int64_t hs_quantile(int64_t *values, size_t len, double share) {
    assert(share >= 0 && share <= 1);
    if (!len)
        return 0;
    double position = share * (double)(len - 1);
    size_t rank = (size_t)position;
    select_rank(values, (int64_t)len, (int64_t)rank);
    int64_t next = rank + 1 < len ? INT64_MAX : values[rank];
    for (size_t i = rank + 1; i < len; i++)
        next = hs_min(next, values[i]);
    return values[rank] + hs_scale(next - values[rank], position - (double)rank);
}

/* NOLINTEND(clang-analyzer-security.ArrayBound) */

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double hs_median(double *values, size_t len) {
    assert(len > 0);
    qsort(values, len, sizeof *values, compare_doubles);
    return (values[(len - 1) / 2] + values[len / 2]) / 2;
}

/* For a normal distribution, the standard deviation is this many median absolute deviations. */
#define DEVIATION_PER_MAD 1.4826

double hs_robust_deviation(double *values, size_t len) {
    double median = hs_median(values, len);
    for (size_t i = 0; i < len; i++)
        values[i] = fabs(values[i] - median);
    return DEVIATION_PER_MAD * hs_median(values, len);
}

void hs_running_stats_add(hs_running_stats *stats, double value) {
    double delta = value - stats->mean;
    stats->count++;
    stats->mean += delta / (double)stats->count;
    stats->squares += delta * (value - stats->mean);
}

/* Returns 0 for fewer than two values. */
static double sample_deviation(const hs_running_stats *stats) {
    return stats->count > 1 ? sqrt(stats->squares / (double)(stats->count - 1)) : 0;
}

hs_estimate hs_estimate_mean(const hs_running_stats *logs, double min_deviation) {
    double count = (double)logs->count;
    return (hs_estimate){logs->mean, fmax(sample_deviation(logs), min_deviation) / sqrt(count), count - 1};
}

hs_estimate hs_estimate_minus(hs_estimate a, hs_estimate b) {
    double error = hypot(a.error, b.error);
    double denominator = pow(a.error, 4) / a.dof + pow(b.error, 4) / b.dof;
    double dof = denominator > 0 ? pow(error, 4) / denominator : INFINITY;
    return (hs_estimate){a.value - b.value, error, dof};
}

/* The probability that |t| is under sqrt(dof) * tan(angle). For whole degrees of freedom it is a finite
 * series in the angle's cosine: Abramowitz and Stegun, 26.7.3 and 26.7.4. */
static double probability_within(double angle, int dof) {
    bool is_odd = dof % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (int power = is_odd; power <= dof - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

/* Inverts probability_within by bisection. */
double hs_student_t(double confidence, double dof) {
    enum { MAX_DOF = 1000, BISECTIONS = 50 }; /* Beyond MAX_DOF the distribution is as good as normal. */
    int whole_dof = (int)fmax(1, fmin(dof, MAX_DOF));
    double low = 0, high = M_PI_2;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (probability_within(middle, whole_dof) < confidence)
            low = middle;
        else
            high = middle;
    }
    return sqrt(whole_dof) * tan(low);
}

hs_ratio hs_ratio_of(hs_estimate estimate, double confidence) {
    double margin = hs_student_t(confidence, estimate.dof) * estimate.error;
    return (hs_ratio){exp(estimate.value), exp(estimate.value - margin), exp(estimate.value + margin)};
}
