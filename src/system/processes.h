/* processes.h: the machine's processes at one moment, and who descends from whom. */
#pragma once

#include "base/vec.h"

typedef struct {
    int pid, parent;
    char name[16];                   /* The kernel's short one: any bytes, and no arguments. */
    int64_t started_ns;              /* On the monotonic clock, to a hundredth of a second. */
    int64_t cpu_ns, children_cpu_ns; /* The second is of those that have ended and were waited for. */
    int64_t rss_bytes, threads;
} hs_process;

/* Ascending by pid. Zero-initialise it; it can be read into again and again. */
typedef HS_VEC(hs_process) hs_processes;

/* False if it has gone. */
bool hs_process_read(int pid, hs_process *out);
/* Takes some tens of microseconds a process. */
HS_MUST_USE bool hs_processes_read(hs_processes *all);
const hs_process *hs_processes_find(const hs_processes *all, int pid);
/* No process descends from itself. */
bool hs_descends_from(const hs_processes *all, int pid, int ancestor);
