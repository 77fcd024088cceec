/* child.h: runs the job as a child process, which gets each signal exactly once, as it would without hotstep.
 *
 * `hotstep run` calls, in this order: hs_child_block_signals, hs_child_start, hs_child_wait and
 * hs_child_restore_signals. Threads that start in between inherit the blocked mask. */
#pragma once

#include "import/launcher_log.h"

#include <signal.h>
#include <sys/resource.h>

typedef struct {
    pid_t pid;
    sigset_t blocked;     /* The signals that hs_child_wait receives on the job's behalf. */
    sigset_t mask_before; /* The mask that the job starts with, and that this process gets back. */
    pid_t canary_pid;     /* The signal canary (see child.c), or 0 if there is none. */
    int canary_stdin;     /* The write end of the canary's standard input. */
    /* Optional. Runs in the forked process before exec, so the caller must have only one thread. If it fails,
     * the job does not run, and hs_child_spawn returns its error. */
    hs_status (*prepare)(void *context, hs_error *err);
    void *context;
} hs_child;

/* Initialises `child` and blocks every signal, so that none acts on this process. */
void hs_child_block_signals(hs_child *child);
/* Discards the signals that arrived after the job ended, and restores the signal mask. */
void hs_child_restore_signals(hs_child *child);

/* Forks and executes `argv` with the mask `child->mask_before`, and fails if the program cannot be executed.
 * The job is killed if the calling thread dies. The caller reaps the job; no signal is forwarded. */
hs_status hs_child_spawn(hs_child *child, char **argv, hs_error *err);
/* Does hs_child_spawn, and starts the signal canary that hs_child_wait uses. */
hs_status hs_child_start(hs_child *child, char **argv, hs_error *err);
/* Forwards signals to the job until it ends, and stops this process whenever job control stops the job. Fills
 * every field of `job` but `oom_kills`. */
hs_status hs_child_wait(hs_child *child, hs_job *job, hs_error *err);
/* Converts the results of wait4(). Death by signal N gives the exit status 128 + N, as in a shell. */
hs_job hs_child_exit_info(int wait_status, const struct rusage *usage);
