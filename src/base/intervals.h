/* intervals.h: a set of instants, as ascending stretches that do not touch. Zero-initialise one to start. */
#pragma once

#include "base/vec.h"

typedef struct {
    int64_t start_ns, end_ns;
} hs_interval;

typedef HS_VEC(hs_interval) hs_intervals;

/* Stretches must arrive in the order of their starts; they may overlap. */
HS_MUST_USE bool hs_intervals_add(hs_intervals *set, int64_t start_ns, int64_t end_ns);
/* Takes `other` out of `set`. */
HS_MUST_USE bool hs_intervals_remove(hs_intervals *set, const hs_intervals *other);
int64_t hs_intervals_total(const hs_intervals *set);
/* How much of [start, end) lies in the set. */
int64_t hs_intervals_overlap(const hs_intervals *set, int64_t start_ns, int64_t end_ns);

/* How many of `len` items come at or before `ns`. They lie `stride` bytes apart, ascending, and each
 * begins with its int64 time. */
size_t hs_count_until(const void *items, size_t len, size_t stride, int64_t ns);
