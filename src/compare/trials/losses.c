/* losses.c: distances between loss curves. */
#include "compare/trials/losses.h"

#include <math.h>

/* Runs sample their losses at the same step numbers, and also at their last step. So if the lengths differ,
 * the shorter run's last loss has no counterpart. */
static size_t common_len(const hs_losses *a, const hs_losses *b) {
    size_t len = a->len < b->len ? a->len : b->len;
    return len > 1 && a->len != b->len ? len - 1 : len;
}

static double difference(double a, double b) {
    if (isfinite(a) && isfinite(b))
        return fabs(a - b);
    return isfinite(a) || isfinite(b) ? INFINITY : 0;
}

static double relative_to_mean(double gap, const hs_losses *losses, size_t len) {
    double sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += isfinite(losses->at[i]) ? fabs(losses->at[i]) : 0;
    return gap > 0 ? gap * (double)len / sum : 0;
}

double hs_losses_gap(const hs_losses *a, const hs_losses *b) {
    size_t len = common_len(a, b);
    double max_gap = 0;
    for (size_t i = 0; i < len; i++)
        max_gap = fmax(max_gap, difference(a->at[i], b->at[i]));
    return relative_to_mean(max_gap, a, len);
}

size_t hs_losses_means(const hs_losses *losses, size_t len, double *means, size_t parts) {
    assert(len <= losses->len);
    if (parts > len)
        parts = len;
    for (size_t part = 0; part < parts; part++) {
        size_t first = part * len / parts, end = (part + 1) * len / parts;
        means[part] = 0;
        for (size_t i = first; i < end; i++)
            means[part] += losses->at[i] / (double)(end - first);
    }
    return parts;
}

double hs_losses_distance(const hs_losses *a, const hs_losses *b) {
    enum { PARTS = 10 };
    double left[PARTS], right[PARTS], squares = 0;
    size_t len = common_len(a, b);
    size_t parts = hs_losses_means(a, len, left, PARTS);
    hs_losses_means(b, len, right, PARTS);
    for (size_t i = 0; i < parts; i++)
        squares += pow(difference(left[i], right[i]), 2) / (double)parts;
    return relative_to_mean(sqrt(squares), a, len);
}
