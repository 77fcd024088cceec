/* self.h: the memory of the calling process, and the scheduler's times for the calling thread. */
#pragma once

#include "base/base.h"

/* The bytes that malloc has allocated and that are not yet freed. Unlike resident memory, this is steady
 * enough to show a small leak, but on a fragmented heap it takes milliseconds. Falls back to resident memory
 * if malloc is not that of glibc 2.33 or later. */
int64_t hs_heap_bytes(void);
/* Resident memory, less the shared part below; 0 if unknown. */
int64_t hs_own_bytes(void);
/* The most that resident memory has been, with the shared part. */
int64_t hs_peak_resident_bytes(void);
/* The machine's memory or the cgroup's limit, whichever is less. */
int64_t hs_limit_bytes(void);
/* The resident memory that is backed by libraries and other files, or HS_UNKNOWN. */
int64_t hs_shared_bytes(void);

/* Totals since the thread began. Both are 0 if the kernel does not give them. */
typedef struct {
    int64_t ran_ns;    /* Running on a core. */
    int64_t queued_ns; /* Runnable, but waiting for a core. */
} hs_thread_times;

/* Reads the calling thread's times from /proc. */
hs_thread_times hs_thread_times_read(void);
