/* cgroup.h: the CPU and memory limits that cgroups (v1 or v2) put on this process, and the counters of
 * throttling and OOM kills. */
#pragma once

#include "base/base.h"

/* Each limit is the tightest on the way from the process's own cgroup up to the root. The counter beside it
 * comes from the cgroup that sets that limit. Both are HS_UNKNOWN if there is no such limit. In v2, a
 * cgroup's memory limit is the lesser of memory.max and memory.high. */
typedef struct {
    int64_t quota_millicores, throttled_ns;
    int64_t memory_limit_bytes, memory_used_bytes; /* The usage leaves out inactive file pages. */
    int64_t oom_kills; /* In the nearest cgroup that counts them, or else on the whole machine. */
} hs_cgroup;

/* Reads the limits and counters. `root` is put before /proc and /sys; it is "" except in tests. */
hs_cgroup hs_cgroup_read(const char *root);
/* How many cores the process's affinity mask and CPU quota let it use; at least 1. */
unsigned hs_usable_cores(void);
