/* thread_probe.h: asks the kernel what another thread of this process is doing.
 *
 * The probe keeps files of /proc open. The script must neither see their descriptors nor close them, so the
 * probing thread first gets a table of descriptors of its own. Where the kernel refuses that, before Linux
 * 5.9, there are no files, and a thread that does not run counts as waiting. */
#pragma once

#include "base/base.h"

#include <sys/types.h>
#include <time.h>

typedef struct {
    pid_t id;
    clockid_t cpu_clock;
    int syscall_fd, io_fd, schedstat_fd; /* Or -1. They close when the probing thread ends. */
} hs_thread_probe;

typedef enum { HS_NOT_BLOCKED, HS_BLOCKED_ON_IO, HS_BLOCKED_ON_LOCK, HS_BLOCKED_OTHERWISE } hs_blocked_on;

/* Describes the calling thread, for another to probe. */
hs_thread_probe hs_thread_probe_of_self(void);
/* Call it first, and once, on the probing thread. */
void hs_thread_probe_open(hs_thread_probe *probe);
/* The thread's time on a core so far, or HS_UNKNOWN if the thread has ended. */
int64_t hs_thread_probe_cpu_ns(const hs_thread_probe *probe);
/* A thread that waits for a core is not blocked. For a lock, `*address` is the lock's. */
hs_blocked_on hs_thread_probe_blocked(const hs_thread_probe *probe, uintptr_t *address);
/* How long the thread has waited for a core so far; 0 if that is unknown. */
int64_t hs_thread_probe_queued_ns(const hs_thread_probe *probe);
/* A low estimate of the time that the thread has spent on reading and writing so far, from its calls and
 * their bytes. A read from the page cache never blocks, so this is the only sign of it. */
int64_t hs_thread_probe_io_ns(const hs_thread_probe *probe);
