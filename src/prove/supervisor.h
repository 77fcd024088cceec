/* supervisor.h: the process between hotstep and one run of the job. As a subreaper it inherits every orphan
 * of the job, and it leaves no descendant running: not after a hang, nor when hotstep is killed. */
#pragma once

#include "launch/environment.h"

#include <signal.h>

/* Names inside a run's own folder: the recording, and the job's standard output and error. */
#define HS_TRIAL_RECORDING "run"
#define HS_TRIAL_OUTPUT "output"

typedef struct {
    char **argv;
    const char *package; /* The folder of hotstep's Python package. */
    const char *scratch; /* The search's scratch folder, which the supervisor deletes if hotstep dies. */
    const char *folder;  /* This run's own folder, inside `scratch`. It must exist. */
    hs_recorder_settings recorder;
    int64_t seed_variation; /* Selects the job's random streams; 0 leaves them as the script seeds them. */
    int64_t timeout_ns;     /* The job is killed if it has not taken its last step by then. */
    sigset_t job_mask;      /* The signal mask that the job starts with. */
} hs_supervisor_options;

/* Holds no pointers, since it is sent through a pipe. */
typedef struct {
    hs_error err;           /* Why the job could not be started. */
    bool killed_job;        /* The job was killed: its time was up, or the run was cancelled. */
    bool reached_last_step; /* The recorder ended the job at its limit of steps or seconds. */
    int64_t peak_bytes;     /* Sampled, over all the job's processes, with shared pages counted once. */
} hs_supervisor_result;

/* Runs the job once under a new supervisor, and returns when all its processes are gone. A job that fails is
 * no error: its exit status is in the recording.
 *
 * The signals in `awaited` must be blocked, and must include SIGCHLD. Any other of them cancels the run, and
 * its number is stored in `*interrupt_signal`. */
hs_status hs_supervisor_run(const hs_supervisor_options *options, const sigset_t *awaited,
                            int *interrupt_signal, hs_supervisor_result *result, hs_error *err);
