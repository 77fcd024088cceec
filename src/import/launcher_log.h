/* launcher_log.h: reads the logs that `hotstep run` itself writes about a job: how the job ended, and the
 * gauges of the machine that it ran on. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* How a job ended, or that it has not. A number that does not apply is HS_UNKNOWN. */
typedef struct {
    int64_t exit_status, signal, peak_rss_bytes;
    int64_t oom_kills; /* Processes that the kernel's OOM killer ended while the job ran. */
    bool running;
} hs_job;

/* The logs of one `hotstep run`. A job on several nodes has one for each node. */
typedef struct {
    hs_job job;
    hs_profile *logs; /* Owned. Holds the host name, pid, cores, times, gauges and the GPUs' names. */
} hs_launcher_log;

/* Zero-initialise it. */
typedef HS_VEC(hs_launcher_log) hs_launcher_logs;

/* Reads the job log at `path` and the system log beside it, and appends them to `all`. */
hs_status hs_launcher_logs_add(hs_launcher_logs *all, const char *path, hs_error *err);
/* Returns the outcome of a node that still runs, or else of the node that failed worst, with the highest peak
 * RSS of any node. */
hs_job hs_launcher_logs_outcome(const hs_launcher_logs *all);
/* Returns the log of the `hotstep run` that was on the same machine as this process, or NULL. */
const hs_launcher_log *hs_launcher_log_of(const hs_launcher_logs *all, const hs_profile *rank);
/* Fills in what other jobs took of the machine's cores, and the cores' peak. */
void hs_launcher_log_describe_machine(const hs_launcher_log *launcher, hs_profile *rank);
/* Whether the GPU with this index of NVML's has that UUID. */
bool hs_launcher_log_has_uuid(const hs_launcher_log *launcher, uint32_t index, const char *uuid);
/* Whether the GPU with this index of NVML's is the one that `rank` computes on. NVML lists all of a machine's
 * GPUs in its own order, so this goes by the UUID; without one, by where the job's processes hold memory. */
bool hs_launcher_log_is_gpu_of(const hs_launcher_log *launcher, uint32_t index, const hs_profile *rank);
void hs_launcher_logs_free(hs_launcher_logs *all);
