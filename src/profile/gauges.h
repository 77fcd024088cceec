/* gauges.h: quantities sampled over a run, such as GPU memory. Each is reduced to a fixed-size summary as its
 * samples arrive. A gauge is taken to keep its value until the next sample. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "log/format.h"

enum { HS_TREND_POINTS = 64 };

typedef struct {
    hs_gauge_kind kind;
    uint32_t device;
    int64_t first, last, min, peak; /* Values. */
    int64_t any_bits;               /* The bitwise OR of all values, for a gauge of flags. */
    int64_t first_ns, last_ns;      /* The time that the summary covers. */
    double area;                    /* The integral of the value over that time, in value * ns. */
    /* The peak in each bucket of time from `first_ns` on. When the buckets run out, neighbours are merged. */
    int64_t trend[HS_TREND_POINTS];
    int64_t bucket_ns; /* The length of a bucket. */
    size_t trend_len;  /* 0 if the gauge was never sampled. */
} hs_gauge;

/* Zero-initialise it. */
typedef struct {
    HS_VEC(hs_gauge) list;
    hs_map index; /* From hs_key(kind, device) to an index into `list`. */
} hs_gauges;

/* Adds a sample, whose value must not be negative. A sample that is older than the gauge's latest is treated
 * as taken at the time of the latest. False if out of memory. */
HS_MUST_USE bool hs_gauges_add(hs_gauges *gauges, hs_gauge_kind kind, uint32_t device, int64_t time_ns,
                               int64_t value);
/* Extends every gauge, at its last value, up to `until_ns`. */
void hs_gauges_hold(hs_gauges *gauges, int64_t until_ns);
/* Looks a gauge up; never NULL. A gauge that was never sampled has HS_UNKNOWN for its values, and
 * no trend. */
const hs_gauge *hs_gauge_of(const hs_gauges *gauges, hs_gauge_kind kind, uint32_t device);
/* The time-weighted mean; NaN if the gauge was never sampled. */
double hs_gauge_mean(const hs_gauge *gauge);
/* How much a counter grew: its peak less its first value. HS_UNKNOWN if it was never sampled. */
int64_t hs_gauge_growth(const hs_gauge *gauge);
void hs_gauges_free(hs_gauges *gauges);
