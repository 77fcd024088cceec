/* arrow.h: grids as an Arrow C stream. Each batch is a copy that the consumer owns, so it outlives the
 * stream. */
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

/* A consumer may call these on any thread, one at a time. */
typedef struct {
    void *context;
    /* Replaces `*grid` with the next, which has the same columns, or sets `*done`. */
    hs_status (*next)(void *context, hs_grid *grid, bool *done, hs_error *err);
    void (*release)(void *context);
} hs_grid_source;

/* Streams `first`, then whatever `source` gives. Releases the source in the end, and also if this fails. */
HS_MUST_USE bool hs_arrow_stream(const hs_grid *first, hs_grid_source source, struct ArrowArrayStream *out);
