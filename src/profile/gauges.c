/* gauges.c: updates a gauge's summary and its trend with each sample. */
#include "profile/gauges.h"

#include <math.h>

#define FIRST_BUCKET_NS (250 * HS_MS)

static int64_t bucket_at(const hs_gauge *g, int64_t time_ns) {
    return (time_ns - g->first_ns) / g->bucket_ns;
}

/* Merges each pair of neighbouring buckets into a bucket of twice the length. */
static void merge_buckets(hs_gauge *g) {
    for (size_t i = 0; i < g->trend_len; i++)
        g->trend[i / 2] = i % 2 ? hs_max(g->trend[i / 2], g->trend[i]) : g->trend[i];
    g->trend_len = (g->trend_len + 1) / 2;
    g->bucket_ns *= 2;
}

/* Extends the gauge, at its last value, up to `until_ns`. */
static void hold(hs_gauge *g, int64_t until_ns) {
    if (until_ns <= g->last_ns)
        return;
    g->area += (double)g->last * (double)(until_ns - g->last_ns);
    g->last_ns = until_ns;
    while (bucket_at(g, until_ns) >= HS_TREND_POINTS)
        merge_buckets(g);
    while ((int64_t)g->trend_len <= bucket_at(g, until_ns))
        g->trend[g->trend_len++] = g->last;
    assert(g->trend_len <= HS_TREND_POINTS);
}

bool hs_gauges_add(hs_gauges *gauges, hs_gauge_kind kind, uint32_t device, int64_t time_ns, int64_t value) {
    assert(value >= 0);
    hs_gauge *g = hs_map_item(&gauges->index, hs_key(kind, device), &gauges->list);
    if (!g)
        return false;
    if (!g->trend_len)
        *g = (hs_gauge){kind,
                        device,
                        .first = value,
                        .min = value,
                        .first_ns = time_ns,
                        .last_ns = time_ns,
                        .bucket_ns = FIRST_BUCKET_NS,
                        .trend_len = 1};
    hold(g, time_ns);
    g->last = value;
    g->min = hs_min(g->min, value);
    g->peak = hs_max(g->peak, value);
    g->any_bits |= value;
    g->trend[g->trend_len - 1] = hs_max(g->trend[g->trend_len - 1], value);
    return true;
}

void hs_gauges_hold(hs_gauges *gauges, int64_t until_ns) {
    for (size_t i = 0; i < gauges->list.len; i++)
        hold(&gauges->list.at[i], until_ns);
}

const hs_gauge *hs_gauge_of(const hs_gauges *gauges, hs_gauge_kind kind, uint32_t device) {
    static const hs_gauge unknown = {
        .first = HS_UNKNOWN, .last = HS_UNKNOWN, .min = HS_UNKNOWN, .peak = HS_UNKNOWN};
    uint32_t index = hs_map_get(&gauges->index, hs_key(kind, device));
    return index == HS_NONE ? &unknown : &gauges->list.at[index];
}

double hs_gauge_mean(const hs_gauge *g) {
    if (!g->trend_len)
        return NAN;
    if (g->last_ns <= g->first_ns)
        return (double)g->last;
    return g->area / (double)(g->last_ns - g->first_ns);
}

int64_t hs_gauge_growth(const hs_gauge *g) {
    return hs_growth(g->first, g->peak);
}

void hs_gauges_free(hs_gauges *gauges) {
    hs_vec_free(&gauges->list);
    hs_map_free(&gauges->index);
}
