/* system_sampler.h: a child process that logs gauges for this process's other descendants, the machine and
 * its GPUs. It takes at most about 1% of a core, and samples less often as the job grows old.
 *
 * It is a process, and not a thread, because it calls the GPU driver's library. If that crashes or hangs, or
 * there is no memory or disk space, the gauges just end. It also ends when this process does. */
#pragma once

#include <sys/types.h>

/* Zero-initialise it. */
typedef struct {
    pid_t pid; /* 0 unless it was started. */
    int socket;
} hs_system_sampler;

/* Forks the sampler, which creates the log at `log_path`. It inherits the signal mask, and every descriptor
 * but `private_fd`. This process must have no other thread. */
void hs_system_sampler_start(hs_system_sampler *sampler, const char *log_path, int private_fd);
/* Has the sampler take a last sample, and waits a moment for it to end. A second call does nothing. */
void hs_system_sampler_stop(hs_system_sampler *sampler);
