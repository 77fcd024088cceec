#include "compare/trials/losses.h"

#include <math.h>

static size_t common_len(const hs_side_record *a, const hs_side_record *b) {
    return a->steps.len < b->steps.len ? a->steps.len : b->steps.len;
}

static double loss_at(const hs_side_record *record, size_t step) {
    return record->steps.at[step].step.loss;
}

static bool has_loss(const hs_side_record *record, size_t step) {
    return record->steps.at[step].step.flags & HS_STEP_HAS_LOSS;
}

static bool is_comparable(const hs_side_record *a, const hs_side_record *b, size_t step) {
    return has_loss(a, step) && has_loss(b, step) &&
           (isfinite(loss_at(a, step)) || isfinite(loss_at(b, step)));
}

static double difference(const hs_side_record *a, const hs_side_record *b, size_t step) {
    double value = loss_at(b, step) - loss_at(a, step);
    return isfinite(value) ? value : INFINITY;
}

/* NaN if no step is comparable. */
static double mean_size(const hs_side_record *a, const hs_side_record *b, size_t len) {
    double sum = 0, count = 0;
    for (size_t i = 0; i < len; i++) {
        if (is_comparable(a, b, i)) {
            sum += isfinite(loss_at(a, i)) ? fabs(loss_at(a, i)) : 0;
            count++;
        }
    }
    return count > 0 ? sum / count : NAN;
}

static double relative(double gap, double size) {
    return gap > 0 || isnan(size) ? gap / size : 0;
}

double hs_losses_gap(const hs_side_record *a, const hs_side_record *b, size_t max_steps) {
    size_t len = common_len(a, b) < max_steps ? common_len(a, b) : max_steps;
    double max_gap = 0;
    for (size_t i = 0; i < len; i++)
        if (is_comparable(a, b, i))
            max_gap = fmax(max_gap, fabs(difference(a, b, i)));
    return relative(max_gap, mean_size(a, b, len));
}

size_t hs_losses_common_steps(const hs_side_record *a, const hs_side_record *b, double share) {
    size_t len = common_len(a, b), steps = 0;
    double max_gap = share * mean_size(a, b, len);
    while (steps < len && (!is_comparable(a, b, steps) || fabs(difference(a, b, steps)) <= max_gap))
        steps++;
    return steps;
}

double hs_losses_distance(const hs_side_record *a, const hs_side_record *b) {
    enum { MAX_PARTS = 10 };
    size_t len = common_len(a, b), parts = len < MAX_PARTS ? len : MAX_PARTS;
    double squares = 0;
    for (size_t part = 0; part < parts; part++) {
        size_t first = part * len / parts, end = (part + 1) * len / parts;
        double sum = 0;
        for (size_t i = first; i < end; i++)
            sum += is_comparable(a, b, i) ? difference(a, b, i) : 0;
        squares += pow(sum / (double)(end - first), 2) / (double)parts;
    }
    return relative(sqrt(squares), mean_size(a, b, len));
}

size_t hs_losses_means(const hs_side_record *record, double *means, size_t parts) {
    size_t len = record->steps.len, count = 0;
    if (parts > len)
        parts = len;
    for (size_t part = 0; part < parts; part++) {
        double sum = 0, losses = 0;
        for (size_t i = part * len / parts; i < (part + 1) * len / parts; i++) {
            sum += has_loss(record, i) ? loss_at(record, i) : 0;
            losses += has_loss(record, i);
        }
        if (losses > 0)
            means[count++] = sum / losses;
    }
    return count;
}
