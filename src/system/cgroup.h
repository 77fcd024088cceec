/* cgroup.h: what this process's control groups, of version 1 or 2, allow it, and what that has cost. */
#pragma once

#include "base/base.h"

/* A limit is the tightest from the process's own group up to the root, and its counters are that group's.
 * Each is HS_UNKNOWN where there is no such limit. */
typedef struct {
    int64_t quota_millicores, throttled_ns;
    int64_t memory_limit_bytes, memory_used_bytes;
    int64_t oom_kills; /* In its own group, or else on the whole machine. */
} hs_cgroup;

/* `root` goes before /proc and /sys; it is "" except in tests. */
hs_cgroup hs_cgroup_read(const char *root);
/* The cores that the process's affinity and its quota allow; at least 1. */
unsigned hs_usable_cores(void);
