/* memory_summary.h: the tensor memory of one device: its level over time, its peak, and what had allocated
 * the blocks that were alive at the peak. This is the result of memory_timeline.h. */
#pragma once

#include "base/vec.h"

enum { HS_TIMELINE_POINTS = 60, HS_MAX_PEAK_OWNERS = 8 };

/* The ways in which the blocks at the peak are grouped. */
typedef enum { HS_PEAK_BY_OP, HS_PEAK_BY_MODULE, HS_PEAK_BY_LINE, HS_PEAK_BY_COUNT } hs_peak_grouping;

/* The blocks alive at the peak that one operator, module or line allocated. */
typedef struct {
    const char *name; /* The operator, the module, or the line's file; borrowed from the profile. */
    uint32_t line;    /* 0 unless the grouping is by line. */
    int64_t bytes, blocks;
} hs_peak_owner;

typedef struct {
    int device;          /* HS_HOST for main memory. */
    int64_t first_bytes; /* The level before the first allocation or free. */
    int64_t peak_bytes;
    int64_t peak_at_ns;    /* From the first allocation or free to the peak. */
    int64_t span_ns;       /* From the first allocation or free to the last. */
    int64_t earlier_bytes; /* The part of the peak that was allocated before the trace or window began. */
    int64_t oom_bytes;     /* The size of the last request that ran out of memory, or 0. */
    int64_t timeline[HS_TIMELINE_POINTS]; /* The highest level in each equal part of the span. */
    /* For each grouping, the largest owners in descending order. A NULL name ends the list. */
    hs_peak_owner owners[HS_PEAK_BY_COUNT][HS_MAX_PEAK_OWNERS + 1];
} hs_memory;

typedef HS_VEC(hs_memory) hs_memories;
