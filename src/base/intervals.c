/* intervals.c: union, difference and overlap of sorted intervals. */
#include "base/intervals.h"

bool hs_intervals_add(hs_intervals *set, int64_t start_ns, int64_t end_ns) {
    if (end_ns <= start_ns)
        return true;
    if (!set->len || start_ns > hs_vec_last(set)->end_ns)
        return hs_vec_push(set, (hs_interval){start_ns, end_ns});
    hs_vec_last(set)->end_ns = hs_max(hs_vec_last(set)->end_ns, end_ns);
    return true;
}

bool hs_intervals_remove(hs_intervals *set, const hs_intervals *other) {
    hs_intervals rest = {0};
    bool ok = true;
    for (size_t i = 0, first = 0; ok && i < set->len; i++) {
        hs_interval left = set->at[i];
        while (first < other->len && other->at[first].end_ns <= left.start_ns)
            first++;
        for (size_t j = first; ok && j < other->len && other->at[j].start_ns < left.end_ns; j++) {
            ok = hs_intervals_add(&rest, left.start_ns, other->at[j].start_ns);
            left.start_ns = other->at[j].end_ns;
        }
        ok = ok && hs_intervals_add(&rest, left.start_ns, left.end_ns);
    }
    hs_vec_free(set);
    *set = rest;
    return ok;
}

int64_t hs_intervals_total(const hs_intervals *set) {
    int64_t total_ns = 0;
    for (size_t i = 0; i < set->len; i++)
        total_ns += set->at[i].end_ns - set->at[i].start_ns;
    return total_ns;
}

int64_t hs_intervals_overlap(const hs_intervals *set, int64_t start_ns, int64_t end_ns) {
    size_t i = hs_count_until(set->at, set->len, sizeof *set->at, start_ns);
    if (i > 0)
        i--; /* The last interval that starts by `start_ns` may reach past it. */
    int64_t total_ns = 0;
    for (; i < set->len && set->at[i].start_ns < end_ns; i++)
        total_ns += hs_max(0, hs_min(end_ns, set->at[i].end_ns) - hs_max(start_ns, set->at[i].start_ns));
    return total_ns;
}

size_t hs_count_until(const void *items, size_t len, size_t stride, int64_t ns) {
    assert(stride >= sizeof(int64_t));
    size_t low = 0;
    while (len) {
        size_t half = len / 2;
        int64_t middle_ns;
        memcpy(&middle_ns, (const char *)items + (low + half) * stride, sizeof middle_ns);
        low += middle_ns <= ns ? len - half : 0;
        len = half;
    }
    return low;
}
