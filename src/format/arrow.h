/* arrow.h: exposes a sequence of grids as an Arrow C stream. Each batch is a copy that the consumer owns, so
 * a batch may outlive the stream. */
#pragma once

#include "base/error.h"
#include "format/grid.h"

/* The three structs are Arrow's ABI: https://arrow.apache.org/docs/format/CStreamInterface.html */
struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

/* Supplies a stream's grids. The stream's consumer may cause these calls on any thread, one at a time. */
typedef struct {
    void *context;
    /* Replaces `*grid` with the next grid, which must have the same columns, or sets `*done`. */
    hs_status (*next)(void *context, hs_grid *grid, bool *done, hs_error *err);
    void (*release)(void *context);
} hs_grid_source;

/* Makes `*out` a stream of the rows of `first`, then of each grid from `source`. Takes ownership of `source`,
 * even on failure. Returns false if out of memory. */
HS_MUST_USE bool hs_arrow_stream(const hs_grid *first, hs_grid_source source, struct ArrowArrayStream *out);
