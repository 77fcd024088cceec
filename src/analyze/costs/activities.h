/* activities.h: cuts a process's life into intervals that each belong to one part of the run. */
#pragma once

#include "analyze/analysis.h"

typedef struct {
    int64_t start_ns, end_ns;
    hs_run_part part; /* Its phase may be HS_PHASE_UNATTRIBUTED. */
    /* A gap between two activities belongs to the first: it is the metrics of an evaluation, or the last step
     * of an environment. But lines that make a batch, and time without a line, belong to this one. */
    hs_activity next_activity;
    hs_scope_id site; /* The scope of its span or stall event; for a gap, of the span that ends it. */
    bool is_gap;
    bool is_timed; /* It lies in a step that counts in its series' statistics. */
} hs_activity_interval;

/* The whole life: from the process's start to its last sign of life, or from a trace's first event to its
 * last. It may be empty. */
hs_interval hs_life_of(const hs_profile *profile);
/* Calls `visit` with each interval of `life`, in order. Stops and returns false if `visit` does. */
bool hs_activities_walk(const hs_analysis *a, hs_interval life,
                        bool (*visit)(void *context, const hs_activity_interval *interval), void *context);
