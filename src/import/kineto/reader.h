/* reader.h: imports the Chrome-trace JSON that torch.profiler (Kineto) writes. It makes one pass, on several
 * cores, and holds only a few blocks of text at a time. The rows do not depend on the number of threads, the
 * block size or the tokenizer. */
#pragma once

#include "import/importer.h"

/* The size limit for one event, and so for any string in it; also for the text before and after
 * the events. */
enum { HS_MAX_EVENT_MIB = 16 };

extern const hs_importer hs_kineto_importer;

/* Appends the trace at `fd`, plain or gzip, to a profile that is not sealed yet and may hold other traces.
 * Damage is repaired and counted in the profile. Error messages do not name the file. */
hs_status hs_kineto_read(int fd, const hs_read_options *options, hs_profile *profile, hs_error *err);
