/* shared_top.h: a `hotstep top` table for the Python API. It has a reference count, because an Arrow stream
 * of its rows may outlive the Python object and be released on any thread. */
#pragma once

#include "format/arrow.h"
#include "render/loaded_job.h"
#include "render/top/top.h"

typedef struct {
    _Atomic int references;
    hs_top top;
} hs_shared_top;

/* Both of these give the caller one reference, and set `*out` to NULL on failure. */

/* Builds a table of a loaded job. `by`, `sort` and `limit` are as in hs_top_start. */
hs_status hs_shared_top_of(const hs_loaded_job *job, const char *by, const char *sort, size_t limit,
                           hs_shared_top **out, hs_error *err);
/* Reads the trace at `path`, and builds the rows that torch's key_averages() would give. */
hs_status hs_shared_top_as_torch(const char *path, bool by_shape, hs_shared_top **out, hs_error *err);

/* Drops one reference, and frees the table with the last. */
void hs_shared_top_release(hs_shared_top *shared);
/* Starts an Arrow stream of the rows, which holds a reference. Returns false if out of memory. */
HS_MUST_USE bool hs_shared_top_stream(hs_shared_top *shared, struct ArrowArrayStream *out);
