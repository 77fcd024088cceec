/* run_folder.h: creates the folder for a run's files. An earlier run is never overwritten. */
#pragma once

#include "base/text.h"

/* Creates a folder, and puts its path in `folder`, which must be empty.
 *
 * If `requested` is not NULL, that is the path: its parents are created too, and it may already exist if it
 * is empty. Otherwise the path is hotstep-runs/NAME-0001 with the next free number, where NAME is the last
 * part of `job_name` without .py, followed by `suffix`. Concurrent calls get different numbers. */
hs_status hs_run_folder_create(const char *requested, const char *job_name, const char *suffix,
                               hs_text *folder, hs_error *err);
