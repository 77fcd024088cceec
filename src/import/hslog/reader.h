/* reader.h: imports one process of a hotstep recording: its event log, its stack samples, the traces of its
 * windows, and the lines of its DataLoader workers. */
#pragma once

#include "import/importer.h"

extern const hs_importer hs_hslog_importer;

/* Reads the log at `path`, whose name ends in HS_LOG_SUFFIX, and the files beside it, into a profile that has
 * no spans yet. A log of stack samples can also be read by itself. The log may still be growing. Spans,
 * windows and samples that began before `since_ns`, on the writer's monotonic clock, are left out. */
hs_status hs_hslog_read(const char *path, int64_t since_ns, const hs_read_options *options,
                        hs_profile *profile, hs_error *err);
