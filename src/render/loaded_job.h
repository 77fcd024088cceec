/* loaded_job.h: a run folder or set of traces that has been read and diagnosed, ready to render or query.
 *
 * With a single source, its analysis stays in memory. With several, only the report does, and each rank is
 * read again when a table, an event stream or the HTML page needs it. */
#pragma once

#include "diagnose/report.h"
#include "format/arrow.h"

typedef struct hs_loaded_job {
    /* Atomic, because an Arrow stream may outlive the Python object and be released on any thread. */
    _Atomic int references;
    hs_input input;
    hs_report report;
    hs_analysis only; /* The analysis of the single source. Its profile is NULL if there are several. */
} hs_loaded_job;

/* A job in the caller's own storage, with no reference count: zero it, fill in `input`, read, then clear. */

/* Reads every source and makes the report, with the classifier's opinion. */
hs_status hs_loaded_job_read(hs_loaded_job *job, hs_progress progress, hs_error *err);
/* Frees what `job` holds, but not `job` itself. */
void hs_loaded_job_clear(hs_loaded_job *job);

/* A job on the heap, with a reference count. */

/* Reads the run folder or trace at `path`; see hs_input for `since_ns`. The caller gets one reference. `*out`
 * is NULL on failure. */
hs_status hs_loaded_job_load(const char *path, int64_t since_ns, hs_loaded_job **out, hs_error *err);
/* Drops one reference, and frees the job with the last. */
void hs_loaded_job_release(hs_loaded_job *job);
/* Starts an Arrow stream of all ranks' events, or of their allocations if `events` is false. The stream holds
 * a reference to the job. Returns false if out of memory. */
HS_MUST_USE bool hs_loaded_job_stream(hs_loaded_job *job, bool events, struct ArrowArrayStream *out);

/* Points `*out` at the analysis of one of the report's ranks. If that is not in memory, reads it into the
 * zeroed `scratch` and analyses it up to `stage`. The caller frees `scratch` in either case. */
hs_status hs_loaded_job_rank(const hs_loaded_job *job, const hs_rank_summary *rank, hs_stage stage,
                             hs_analysis *scratch, const hs_analysis **out, hs_error *err);
