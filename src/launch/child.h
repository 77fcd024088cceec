/* child.h: a job that runs under this process, and gets every signal once, as it would without it. */
#pragma once

#include "import/launcher_log.h"

#include <signal.h>
#include <sys/resource.h>

typedef struct {
    pid_t pid;
    sigset_t held, mask_before;
    pid_t witness; /* Or 0. */
    int witness_input;
} hs_child;

/* Between these two, signals do not act on this process. Those that come after the job's end are dropped. */
void hs_child_hold_signals(hs_child *child);
void hs_child_release_signals(hs_child *child);

hs_status hs_child_start(hs_child *child, char **argv, hs_error *err);
/* For a caller that passes no signals on, and waits for the child itself. The child dies with the caller. */
hs_status hs_child_spawn(hs_child *child, char **argv, hs_error *err);
/* From what wait4() gave. */
hs_job hs_child_ending(int status, const struct rusage *usage);
/* Fills all of `job` but `oom_kills`. */
hs_status hs_child_await(hs_child *child, hs_job *job, hs_error *err);
