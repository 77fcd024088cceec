/* memory_summary.h: tensor memory on each device. */
#pragma once

#include "base/vec.h"

enum { HS_TIMELINE_POINTS = 60, HS_MOST_HOLDERS = 8 };

typedef enum { HS_HELD_BY_OP, HS_HELD_BY_MODULE, HS_HELD_BY_LINE, HS_HELD_BY_COUNT } hs_held_by;

typedef struct {
    const char *name; /* The operator, the module, or the line's file. NULL ends a list. */
    uint32_t line;
    int64_t bytes, blocks;
} hs_holder;

typedef struct {
    int device; /* HS_HOST for main memory. */
    int64_t first_bytes, peak_bytes;
    int64_t peak_at_ns, span_ns; /* From the first allocation or free. */
    int64_t earlier_bytes;       /* The part of the peak that was allocated before profiling began. */
    int64_t refused_bytes;       /* The last request that could not be met, or 0. */
    int64_t timeline[HS_TIMELINE_POINTS]; /* The most held during each equal part of the span. */
    hs_holder holders[HS_HELD_BY_COUNT][HS_MOST_HOLDERS + 1]; /* The largest first. */
} hs_memory;

typedef HS_VEC(hs_memory) hs_memories;
