/* moments.c: merges moments, and derives statistics from them. */
#include "tensor/moments.h"

#include <math.h>

void hs_moments_add(hs_moments *total, const hs_moments *more) {
    total->nans += more->nans;
    total->infinities += more->infinities;
    if (!more->finite)
        return;
    if (total->finite) { /* Chan, Golub and LeVeque's update. */
        long double mean_gap = more->sum / more->finite - total->sum / total->finite;
        total->m2 += mean_gap * mean_gap * total->finite * more->finite / (total->finite + more->finite);
    }
    total->min = total->finite && total->min < more->min ? total->min : more->min;
    total->max = total->finite && total->max > more->max ? total->max : more->max;
    total->finite += more->finite;
    total->zeros += more->zeros;
    total->sum += more->sum;
    total->abs_sum += more->abs_sum;
    total->square_sum += more->square_sum;
    total->m2 += more->m2;
}

void hs_moments_add_zeros(hs_moments *total, int64_t zeros) {
    hs_moments_add(total, &(hs_moments){.finite = zeros, .zeros = zeros});
}

hs_tensor_stats hs_tensor_stats_of(const hs_moments *m) {
    if (!m->finite)
        return (hs_tensor_stats){0, NAN, NAN, NAN};
    return (hs_tensor_stats){
        .norm = (double)sqrtl(m->square_sum),
        .mean = (double)(m->sum / m->finite),
        .deviation = m->finite > 1 ? (double)sqrtl(m->m2 / (m->finite - 1)) : 0,
        .mean_magnitude = (double)(m->abs_sum / m->finite),
    };
}
