/* comparison.h: all that `hotstep diff` has to say of two runs or traces. */
#pragma once

#include "compare/runs/cost_diff.h"
#include "compare/runs/step_change.h"
#include "diagnose/report.h"
#include "query/flame.h"

typedef enum { HS_PEAK_OF_PROCESS, HS_PEAK_OF_TENSORS, HS_PEAK_OF_DEVICE, HS_PEAKS } hs_peak;

/* One of the two. Of several ranks, the steps are those of the one that keeps the others waiting. */
typedef struct {
    const char *path;
    bool draws; /* Set it before reading, for a flame of the training steps. */
    hs_flame flame;
    hs_input input;
    hs_report report;
    hs_tempo tempos[HS_SERIES_COUNT];
    hs_ledger ledgers[HS_SERIES_COUNT];
    double own_ns; /* That rank's step, without its waits. */
    bool has_steps;
    int64_t peak_bytes[HS_PEAKS];         /* Of any rank; 0 if unknown. */
    HS_VEC(const hs_finding *) unmatched; /* Findings that the other does not have. */
} hs_version;

/* Of a series that both have. */
typedef struct {
    bool exists;
    hs_change change;
    int direction; /* 1 if it is slower beyond the noise, -1 if faster, else 0. */
    hs_shifts shifts[HS_ACCOUNTS];
} hs_contrast;

/* Zero-initialise it. It must not move. */
typedef struct {
    hs_version sides[HS_SIDES];
    hs_contrast series[HS_SERIES_COUNT];
    hs_strings strings;
    HS_VEC(const char *) warnings;
} hs_comparison;

/* First open both, so that a wrong path is told at once; then read both; then finish. `path` is borrowed. */
hs_status hs_version_open(hs_version *version, const char *path, hs_error *err);
hs_status hs_version_read(hs_version *version, hs_progress progress, hs_error *err);
hs_status hs_comparison_finish(hs_comparison *c, hs_error *err);
/* As times on the host, and with no entry. */
hs_shift hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase);
/* By what share a training step is slower, or what slower evaluation adds to the run, whichever is more. It
 * is 0 unless that is beyond the noise. */
double hs_comparison_slowdown(const hs_comparison *c);
void hs_comparison_free(hs_comparison *c);
