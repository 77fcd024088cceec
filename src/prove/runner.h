/* runner.h: runs the job once, with some patches, in a folder of its own, and reads what it recorded. */
#pragma once

#include "base/path.h"
#include "compare/trials/trial_length.h"
#include "diagnose/report.h"
#include "prove/patcher_client.h"
#include "prove/supervisor.h"

/* Set every field of `patcher` but `scratch`, and zero the rest. It must not move once it is open. */
typedef struct {
    hs_patcher patcher;
    int64_t deadline_ns; /* When the time budget ends, by hs_now_ns. Set it before the first run. */
    hs_path scratch;
    sigset_t awaited;     /* Blocked while the runner is open: SIGCHLD, and the signals that interrupt it. */
    sigset_t mask_before; /* The mask that each job starts with, and that this process gets back. */
    int64_t run_count;
    int interrupt_signal; /* The signal that interrupted a run, or 0. */
    bool is_open;
    bool out_of_time; /* The budget cut a run short, or is too small for the next runs. */
} hs_runner;

typedef struct {
    hs_patches patches;
    int64_t seed_variation; /* Selects the job's random streams; 0 leaves them as the script seeds them. */
    int64_t steps, seconds; /* The recorder ends the job after this much training; 0 is no limit. */
    int64_t timeout_ns;     /* A job that has not taken its last step by then counts as hung. */
    bool is_diagnosis;      /* Record windows and machine samples for the rules, and not only the steps. */
} hs_run_options;

/* Zero-initialise it; `report.ignored`, `inference` and the settings in `sample` may then be set. It must not
 * move, since `report` points into it. */
typedef struct {
    hs_input input;
    hs_report report;
    hs_trial_sample sample;  /* The step time, memory and losses, which trials compare. */
    hs_step_history history; /* Of a diagnosis: its steps, from which the length of each trial is chosen. */
    hs_inference *inference; /* Optional. Receives a diagnosis's tokens for the classifier. */
    hs_supervisor_result supervisor;
    hs_text failure; /* Why the job failed, as a clause such as "it crashed: ...". Empty if it did not. */
    hs_text output;  /* The tail of the job's standard output and error. */
} hs_run_result;

/* Creates the scratch folder, and blocks the signals that would end this process. Until hs_runner_close, such
 * a signal cancels the current or the next run instead, and is stored in `interrupt_signal`. */
hs_status hs_runner_open(hs_runner *runner, hs_error *err);
/* Deletes the scratch folder, discards pending signals and restores the mask. Call it even if hs_runner_open
 * failed; it does nothing if that was never called. */
void hs_runner_close(hs_runner *runner);

/* Runs the job to its end, fills `result`, and deletes the files that the job wrote. A job that fails is no
 * error: see `result->failure`. If the runner has stopped afterwards, the run may have been cut short. */
hs_status hs_runner_run(hs_runner *runner, hs_run_options options, hs_run_result *result, hs_error *err);
void hs_run_result_free(hs_run_result *result);

/* Whether no further run should start. */
static inline bool hs_runner_has_stopped(const hs_runner *runner) {
    return runner->interrupt_signal || runner->out_of_time;
}
