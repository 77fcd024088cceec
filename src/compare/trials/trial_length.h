/* trial_length.h: chooses how many steps of a job a trial runs: enough to time it fairly, and to reach the
 * code that the patch changes. A round is some training steps and the evaluation after them; in a job without
 * evaluation, it is a pass over the data. */
#pragma once

#include "analyze/analysis.h"

enum { HS_MIN_STEPS = 8 };
/* The batches that a DataLoader's worker makes in advance: the default of prefetch_factor. */
enum { HS_BATCHES_AHEAD = 2 };

/* How far the job had come at the end of one training step. */
typedef struct {
    int64_t end_ns;
    int64_t spent_ns; /* In all steps so far, as it would be without profiling. */
    int64_t passes;   /* Completed passes over the data. */
    bool begins_round;
} hs_step_mark;

/* The training steps of one rank of a diagnosed run. Zero-initialise it. */
typedef struct {
    HS_VEC(hs_step_mark) steps;
    int64_t started_ns, alive_ns; /* When the process started, and when it was last known to run. */
    int64_t workers;              /* Of the loader that has the most. */
    double evaluation_share;      /* Of the run. */
    bool is_whole;                /* The job ran to its own end. The caller sets this. */
} hs_step_history;

typedef struct {
    int64_t steps;
    int64_t wall_ns; /* What the diagnosed process took from its start until there. */
    bool is_whole;   /* The trial runs the job to its end. */
    bool has_rounds; /* A new round begins within those steps. */
} hs_trial_length;

/* Fills an empty history from the rank's analysis. False if out of memory. */
HS_MUST_USE bool hs_step_history_fill(hs_step_history *history, const hs_analysis *a);
/* Chooses a trial's length, which covers `passes` passes over the data and the diagnosed run up to
 * `until_ns`, as far as the history goes. The history must have a step. */
hs_trial_length hs_trial_length_of(const hs_step_history *history, int64_t passes, int64_t until_ns);
