/* system_sampler.h: a background thread that logs gauges for this process's descendants, the machine and its
 * GPUs. It takes at most about 1% of a core, and samples less often as the job grows old.
 *
 * It never fails its caller: without memory, a thread or disk space, the gauges just end. The thread points
 * at the struct, which therefore must not move. */
#pragma once

#include "base/ticker.h"
#include "log/writer.h"
#include "system/snapshot.h"

typedef struct {
    hs_ticker ticker;
    hs_log log;
    hs_snapshot snapshot;
    int64_t started_ns;
    bool has_log, has_snapshot; /* Whether each of the two has been opened. */
} hs_system_sampler;

/* Creates the log at `log_path` and starts the thread. */
void hs_system_sampler_start(hs_system_sampler *sampler, const char *log_path);
/* Stops the thread, takes a last sample and closes the log. */
void hs_system_sampler_stop(hs_system_sampler *sampler);
