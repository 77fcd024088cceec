/* restart.h: lets a process that restarts by exec continue its log, so that its lives read as one job.
 *
 * The process keeps its pid, and so finds a log under its own name. So does one that was only given a used
 * pid. The announcement tells the two apart. */
#pragma once

#include "record/recorder.h"

/* Logs that the process is about to call exec. If that fails, the recording simply goes on. */
void hs_restart_announce(hs_recorder *r);
/* Like hs_recorder_open, for the log at `path`: reads it, to go on with its numbers and its count of steps.
 * Fails with EEXIST unless a restart was announced after its last span. */
hs_status hs_restart_resume(hs_recorder *r, const char *path, hs_record_options options, hs_error *err);
