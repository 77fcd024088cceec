/* system_sampler.h: watches this process's descendants, the machine and its GPUs from a thread of its own,
 * and logs their gauges. It takes at most about 1% of a core, and samples less often as the job grows old. It
 * never fails its caller: without memory, a thread or room on the disk, the gauges just end. It must not
 * move. */
#pragma once

#include "base/ticker.h"
#include "log/writer.h"
#include "system/snapshot.h"

typedef struct {
    hs_ticker ticker;
    hs_log log;
    hs_snapshot snapshot;
    int64_t started_ns;
    bool logging, opened;
} hs_sampler;

void hs_sampler_start(hs_sampler *sampler, const char *log_path);
/* Takes a last sample. */
void hs_sampler_stop(hs_sampler *sampler);
