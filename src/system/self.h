/* self.h: the calling process and thread. */
#pragma once

#include "base/base.h"

/* What malloc has handed out and not got back. Unlike resident memory it is steady enough to show a small
 * leak, but on a fragmented heap it takes milliseconds. Where malloc is not glibc's, it is resident memory.
 */
int64_t hs_heap_bytes(void);
/* The resident memory that is the process's own, and the most that its machine or control group allows. */
int64_t hs_own_bytes(void);
int64_t hs_limit_bytes(void);
/* The resident memory that is libraries and other files, or HS_UNKNOWN. */
int64_t hs_shared_bytes(void);

/* Both are 0 where the kernel does not tell. */
typedef struct {
    int64_t ran_ns, queued_ns;
} hs_thread_times;

hs_thread_times hs_thread_times_read(void);
