/* runner.h: runs the job once, with some patches, in a folder of its own, and reads what it recorded. */
#pragma once

#include "compare/trial_length.h"
#include "diagnose/report.h"
#include "prove/patcher_client.h"
#include "prove/supervisor.h"

/* Set `patcher`, but for its scratch folder, and zero the rest. It must not move. */
typedef struct {
    hs_patcher patcher;
    int64_t deadline_ns;
    hs_path scratch;
    sigset_t awaited, mask_before;
    int64_t runs;
    int interrupt; /* The signal that asked for an end. */
    bool is_open, out_of_time;
} hs_runner;

typedef struct {
    hs_patches patches;
    int64_t variation;
    int64_t steps, seconds; /* 0 is no limit. */
    int64_t limit_ns;       /* After that, it counts as hung. */
    bool diagnoses;
} hs_order;

/* Zero-initialise it; `report.ignored` and the lap's settings may then be set. It must not move. */
typedef struct {
    hs_input input;
    hs_report report;
    hs_lap lap;
    hs_route route;  /* Of a diagnosis. */
    hs_sight *sight; /* If set, it takes the tokens of a diagnosis. */
    hs_warden_log log;
    hs_text failure; /* Empty if it went well. */
    hs_text output;  /* The last of it. */
} hs_attempt;

/* Between these two, a signal that would end this process ends the present run instead. */
hs_status hs_runner_open(hs_runner *runner, hs_error *err);
void hs_runner_close(hs_runner *runner);

/* A job that fails is no error. Once the runner has stopped, the outcome is of a run that was cut short. */
hs_status hs_runner_run(hs_runner *runner, hs_order order, hs_attempt *outcome, hs_error *err);
void hs_attempt_free(hs_attempt *outcome);

static inline bool hs_runner_has_stopped(const hs_runner *runner) {
    return runner->interrupt || runner->out_of_time;
}
