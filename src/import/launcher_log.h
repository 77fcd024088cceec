/* launcher_log.h: what `hotstep run` saw of a job from outside: how it ended, and the machine that it ran on.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Each number is HS_UNKNOWN where it does not apply. */
typedef struct {
    int64_t exit_status, signal, peak_rss_bytes;
    int64_t oom_kills; /* Processes that the kernel killed for lack of memory meanwhile. */
    bool running;
} hs_job;

/* One `hotstep run`; a job on several nodes has one for each. */
typedef struct {
    hs_job job;
    hs_profile *logs; /* Its host, pid, cores, times, gauges and the names of its GPUs. */
} hs_launch;

typedef HS_VEC(hs_launch) hs_launches;

/* Adds the launch whose job log is at `path`. */
hs_status hs_launches_add(hs_launches *launches, const char *path, hs_error *err);
/* All of them as one job, which ended as the worst of them did. */
hs_job hs_launches_job(const hs_launches *launches);
void hs_launches_free(hs_launches *launches);
