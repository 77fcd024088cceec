/* loaded_job.h: a loaded job, for a program to query. It is counted by reference, since an Arrow stream may
 * outlive the object that it came from, and be released on any thread.
 *
 * One rank's analysis stays in memory. Several ranks are reduced to the report, and read again, one at a
 * time, for tables, events and the page. */
#pragma once

#include "diagnose/report.h"
#include "format/arrow.h"
#include "render/top/top.h"

typedef struct hs_results {
    _Atomic int references;
    hs_input input;
    hs_report report;
    hs_analysis only; /* Has no profile unless there is exactly one source. */
} hs_results;

typedef struct {
    _Atomic int references;
    hs_top top;
} hs_shared_top;

/* For one that is zeroed but for its input, and is not counted. */
hs_status hs_results_read(hs_results *results, hs_progress progress, hs_error *err);
void hs_results_clear(hs_results *results);

hs_status hs_results_render(hs_results *results, hs_report_format format, const hs_terminal *t,
                            hs_error *err);
/* Gives the analysis of one of the report's ranks, which may have to be read again, into `spare`. */
hs_status hs_results_rank(const hs_results *results, const hs_rank_summary *rank, hs_stage stage,
                          hs_analysis *spare, const hs_analysis **out, hs_error *err);

/* The caller gets one reference; `*out` is NULL on failure. */
hs_status hs_results_load(const char *path, int64_t since_ns, hs_results **out, hs_error *err);
void hs_results_release(hs_results *results);
/* The events, or else the allocations. */
HS_MUST_USE bool hs_results_stream(hs_results *results, bool events, struct ArrowArrayStream *out);

hs_status hs_results_top(const hs_results *results, const char *by, const char *sort, size_t limit,
                         hs_shared_top **out, hs_error *err);
/* The rows of torch's key_averages(), from a trace. */
hs_status hs_top_as_torch(const char *path, bool by_shape, hs_shared_top **out, hs_error *err);
void hs_shared_top_release(hs_shared_top *shared);
HS_MUST_USE bool hs_shared_top_stream(hs_shared_top *shared, struct ArrowArrayStream *out);
