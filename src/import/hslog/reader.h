/* reader.h: one process's event log, the traces of its windows and the lines of its workers, in; rows out.
 */
#pragma once

#include "import/kineto/reader.h"

/* Fills a profile that has no spans yet. The log may still be growing. Spans and windows that began before
 * `since_ns`, on the writer's monotonic clock, are left out. */
hs_status hs_recording_read(const char *path, int64_t since_ns, const hs_read_options *options,
                            hs_profile *profile, hs_error *err);
