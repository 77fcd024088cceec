/* lifecycle.h: starts and stops a recording. */
#pragma once

#include "binding/recorder/state.h"

/* Stops any earlier recording, creates the log at `path` or continues it after an exec, and makes this thread
 * the training thread. `optimizers` is how many the script has created already. Returns -1 with an exception
 * set on failure. */
int hs_lifecycle_start(const char *path, hs_record_options options, int64_t optimizers);
/* Disarms the hooks and ends the recording, if there is one. A forked child passes `owns_log` false. */
void hs_lifecycle_stop(bool owns_log);
