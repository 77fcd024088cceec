/* recording.h: one process's event log, and the traces of its windows, in; rows out. */
#pragma once

#include "read/trace.h"

/* What `hotstep run` saw of the job from outside. Each is HS_UNKNOWN where it does not apply. */
typedef struct {
    int64_t exit_status, signal, peak_rss_bytes;
} hs_job;

/* Fills an empty profile. Spans and windows that began before `since_ns`, on the writer's monotonic clock,
 * are left out. */
hs_status hs_recording_read(const char *path, int64_t since_ns, const hs_read_options *options,
                            hs_profile *profile, hs_error *err);
hs_status hs_job_read(const char *path, hs_job *job, hs_error *err);
