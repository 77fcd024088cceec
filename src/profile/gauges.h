/* gauges.h: quantities that were sampled over a run. Each is reduced to a fixed size as it is read. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "log/format.h"

enum { HS_TREND_POINTS = 64 };

typedef struct {
    hs_gauge_kind kind;
    uint32_t device;
    int64_t first, last, least, peak;
    int64_t any_bits; /* That were ever set. */
    int64_t first_ns, last_ns;
    double area; /* Value times nanoseconds, until `last_ns`. */
    /* The peak in each stretch of time from `first_ns` on. Stretches double in length as they run out. */
    int64_t trend[HS_TREND_POINTS], stretch_ns;
    size_t trend_len;
} hs_gauge;

/* Zero-initialise it. */
typedef struct {
    HS_VEC(hs_gauge) list;
    hs_map index;
} hs_gauges;

/* Values are not negative. One that comes out of order is taken to come with the one before. */
HS_MUST_USE bool hs_gauges_add(hs_gauges *gauges, hs_gauge_kind kind, uint32_t device, int64_t time_ns,
                               int64_t value);
/* Lets every gauge keep its last value until then. */
void hs_gauges_hold(hs_gauges *gauges, int64_t until_ns);
/* One that was never sampled has HS_UNKNOWN for its values, and no trend. */
const hs_gauge *hs_gauge_of(const hs_gauges *gauges, hs_gauge_kind kind, uint32_t device);
/* Over time; NaN if it is unknown. */
double hs_gauge_mean(const hs_gauge *gauge);
int64_t hs_gauge_growth(const hs_gauge *gauge);
void hs_gauges_free(hs_gauges *gauges);
