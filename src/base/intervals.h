/* intervals.h: a set of times, stored as ascending half-open intervals that neither overlap nor touch.
 * Zero-initialise a set before use, and free it with hs_vec_free. */
#pragma once

#include "base/vec.h"

typedef struct {
    int64_t start_ns, end_ns;
} hs_interval;

typedef HS_VEC(hs_interval) hs_intervals;

/* Adds [start, end), merging it with the last interval if they meet. Intervals must be added in the order of
 * their starts; an empty interval is ignored. */
HS_MUST_USE bool hs_intervals_add(hs_intervals *set, int64_t start_ns, int64_t end_ns);
/* Subtracts `other` from `set`, in linear time. If out of memory, `set` holds only a part of the result. */
HS_MUST_USE bool hs_intervals_remove(hs_intervals *set, const hs_intervals *other);
/* The summed length of the intervals. */
int64_t hs_intervals_total(const hs_intervals *set);
/* How much of [start, end) lies in the set. */
int64_t hs_intervals_overlap(const hs_intervals *set, int64_t start_ns, int64_t end_ns);

/* Counts, by binary search, the items whose time is at or before `ns`. The `len` items lie `stride` bytes
 * apart in ascending order, and each begins with its time as an int64_t. */
size_t hs_count_until(const void *items, size_t len, size_t stride, int64_t ns);
