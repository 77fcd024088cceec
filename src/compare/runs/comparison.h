/* comparison.h: the result of `hotstep diff`: how step times, costs, memory and findings differ between two
 * runs or traces. */
#pragma once

#include "compare/runs/cost_diff.h"
#include "compare/runs/step_change.h"
#include "diagnose/report.h"
#include "query/flame.h"

/* The kinds of peak memory that are compared. */
typedef enum {
    HS_PEAK_PROCESS, /* Resident memory. */
    HS_PEAK_TENSORS, /* Tensors on the host. */
    HS_PEAK_DEVICE,  /* Tensors on a GPU. */
    HS_PEAKS,
} hs_peak;

/* One side of the comparison. Of several ranks, the timings and costs are those of the rank that spends
 * longest on its own work, and so keeps the others waiting. */
typedef struct {
    const char *path; /* Borrowed. */
    bool wants_flame; /* Set it before reading, to get a flame graph of the training steps in `flame`. */
    hs_flame flame;
    hs_input input;
    hs_report report;
    hs_step_timing timings[HS_SERIES_COUNT];
    hs_step_costs costs[HS_SERIES_COUNT];
    double own_ns;                        /* That rank's mean step, without its waits for other ranks. */
    bool has_steps;                       /* False for a trace without steps, which is compared whole. */
    int64_t peak_bytes[HS_PEAKS];         /* The highest of any rank; 0 if unknown. */
    HS_VEC(const hs_finding *) unmatched; /* The findings that the other side does not have. */
} hs_diff_side;

/* How one series of steps changed. */
typedef struct {
    bool exists; /* Both sides have the series. If not, the other fields are empty. */
    hs_step_change change;
    int direction; /* 1 if it is slower beyond the noise, -1 if faster, else 0. */
    hs_cost_deltas deltas[HS_COST_DIMENSIONS];
} hs_series_diff;

/* Zero-initialise it. Open both sides, so that a wrong path is reported at once; then read both; then finish.
 * It must not move in between. */
typedef struct {
    hs_diff_side sides[HS_SIDES];
    hs_series_diff series[HS_SERIES_COUNT];
    hs_strings strings; /* Holds the warnings, and nothing else. */
    HS_VEC(const char *) warnings;
} hs_comparison;

/* Finds the sources at `path`, which is borrowed. */
hs_status hs_diff_side_open(hs_diff_side *side, const char *path, hs_error *err);
/* Reads and diagnoses the side, and measures its steps. Fails if there is nothing to compare. */
hs_status hs_diff_side_read(hs_diff_side *side, hs_progress progress, hs_error *err);
/* Compares the series, matches the findings, and collects the warnings. */
hs_status hs_comparison_finish(hs_comparison *c, hs_error *err);
/* Returns a phase's time on both sides, in `before.cpu_ns` and `after.cpu_ns`. `row` is NULL. */
hs_cost_delta hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase);
/* Returns the share by which a training step is slower, or the share that slower evaluation adds to the run,
 * whichever is more. A change within the noise counts as 0. */
double hs_comparison_slowdown(const hs_comparison *c);
void hs_comparison_free(hs_comparison *c);
