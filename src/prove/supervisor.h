/* supervisor.h: a process that stands between hotstep and one run of a trial. It adopts whatever the job
 * starts, and leaves none of it running: not after a hang, and not when hotstep itself is killed. */
#pragma once

#include "launch/child.h"
#include "launch/launch.h"

/* In the trial's folder. */
#define HS_TRIAL_RUN "run"
#define HS_TRIAL_OUTPUT "output"

typedef struct {
    char **argv;
    const char *package, *scratch, *folder;
    hs_recording_plan plan;
    int64_t variation; /* Of the seeds; 0 is the script's own. */
    int64_t limit_ns;
    sigset_t mask; /* For the job. */
} hs_warrant;

typedef struct {
    hs_error err;
    bool timed_out, reached_last_step;
    int64_t peak_bytes; /* Of all its processes at once, with shared pages counted once. Sampled. */
} hs_warden_log;

/* `awaited` must be blocked, and hold SIGCHLD. Any other of them ends the run, and is put in `*interrupt`. */
hs_status hs_warden_run(const hs_warrant *warrant, const sigset_t *awaited, int *interrupt,
                        hs_warden_log *log, hs_error *err);
