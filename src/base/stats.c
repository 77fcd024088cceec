#include "base/stats.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>

void hs_spread_add(hs_spread *spread, double value) {
    double gap = value - spread->mean;
    spread->mean += gap / (double)++spread->count;
    spread->squares += gap * (value - spread->mean);
}

/* 0 of fewer than two values. */
static double deviation_of(const hs_spread *spread) {
    return spread->count > 1 ? sqrt(spread->squares / (double)(spread->count - 1)) : 0;
}

hs_estimate hs_estimate_mean(const hs_spread *logs, double least_deviation) {
    double count = (double)logs->count;
    return (hs_estimate){logs->mean, fmax(deviation_of(logs), least_deviation) / sqrt(count), count - 1};
}

hs_estimate hs_estimate_minus(hs_estimate a, hs_estimate b) {
    double error = hypot(a.error, b.error), doubt = pow(a.error, 4) / a.freedom + pow(b.error, 4) / b.freedom;
    return (hs_estimate){a.value - b.value, error, doubt > 0 ? pow(error, 4) / doubt : INFINITY};
}

/* The chance that |t| is under sqrt(freedom) * tan(angle). For whole degrees it is a finite series in the
 * angle's cosine: Abramowitz and Stegun, 26.7.3 and 26.7.4. */
static double chance_within(double angle, int freedom) {
    bool is_odd = freedom % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (int power = is_odd; power <= freedom - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double hs_student(double confidence, double freedom) {
    enum { AS_GOOD_AS_NORMAL = 1000, HALVINGS = 50 };
    int whole = (int)fmax(1, fmin(freedom, AS_GOOD_AS_NORMAL));
    double low = 0, high = M_PI_2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(chance_within(middle, whole) < confidence ? &low : &high) = middle;
    }
    return sqrt(whole) * tan(low);
}

hs_ratio hs_ratio_of(hs_estimate estimate, double confidence) {
    double margin = hs_student(confidence, estimate.freedom) * estimate.error;
    return (hs_ratio){exp(estimate.value), exp(estimate.value - margin), exp(estimate.value + margin)};
}

/* Hoare's selection: afterwards values[rank] is in its sorted place, with nothing smaller after it. */
/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): the pivot is one of the values, and stops both scans. */
static void select_rank(int64_t *values, int64_t len, int64_t rank) {
    for (int64_t low = 0, high = len - 1; low < high;) {
        int64_t pivot =
            values[low + (int64_t)(hs_hash_pair((uint64_t)low, (uint64_t)high) % (uint64_t)(high - low + 1))];
        int64_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            int64_t held = values[left];
            values[left++] = values[right];
            values[right--] = held;
        }
        low = rank > right ? left : low;
        high = rank < left ? right : high;
    }
}

int64_t hs_quantile(int64_t *values, size_t len, double share) {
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

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double hs_median(double *values, size_t len) {
    qsort(values, len, sizeof *values, ascending);
    return (values[(len - 1) / 2] + values[len / 2]) / 2;
}

double hs_robust_deviation(double *values, size_t len) {
    double middle = hs_median(values, len);
    for (size_t i = 0; i < len; i++)
        values[i] = fabs(values[i] - middle);
    return 1.4826 * hs_median(values, len);
}
