/* processes.h: the machine's processes at one moment, and their ancestry. */
#pragma once

#include "base/vec.h"

typedef struct {
    int pid, parent;
    char name[16];           /* The kernel's short name (comm), which may hold any bytes. */
    int64_t started_ns;      /* On the monotonic clock, to a hundredth of a second. */
    int64_t cpu_ns;          /* User and kernel time. */
    int64_t children_cpu_ns; /* The same, for children that have ended and were waited for. */
    int64_t rss_bytes, threads;
} hs_process;

/* Ascending by pid. Zero-initialise it, and free it with hs_vec_free. */
typedef HS_VEC(hs_process) hs_processes;

/* Reads one process. False if it no longer exists. */
bool hs_process_read(int pid, hs_process *out);
/* Replaces `all` with the current processes, at some tens of microseconds each. False if out of memory. */
HS_MUST_USE bool hs_processes_read(hs_processes *all);
/* Returns the process with that pid, or NULL. */
const hs_process *hs_processes_find(const hs_processes *all, int pid);
/* Whether `ancestor` is the parent of `pid`, or its grandparent, and so on. False for `pid` itself. */
bool hs_descends_from(const hs_processes *all, int pid, int ancestor);
