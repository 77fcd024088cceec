/* graph_retention.h: counts the autograd graphs that outlive their step. The caller ties a probe to the life
 * of a graph; the probes of one step are a cohort. Steps count from 1. */
#pragma once

#include "base/base.h"

/* Zero-initialise it. */
typedef struct {
    struct {
        int64_t step;
        uint32_t probes; /* 0 if the cohort is free. */
    } cohorts[32];
    int64_t latest_step; /* That has had a probe. */
    uint32_t latest;     /* Its cohort, or HS_NONE if none was free. */
    uint32_t joined;     /* In that step. */
    bool suspicious;     /* A recent graph is overdue. */
} hs_graphs;

/* Whether a graph of this step should get a probe, even if nothing else calls for one. */
bool hs_graphs_want(const hs_graphs *g, int64_t step);
/* Returns the new probe's cohort, or HS_NONE; give that to hs_graphs_leave when the probe dies. */
uint32_t hs_graphs_join(hs_graphs *g, int64_t step);
void hs_graphs_leave(hs_graphs *g, uint32_t cohort);
/* If the graphs of many steps are alive as this one ends, how many steps old they get. Else 0. */
int64_t hs_graphs_end_step(hs_graphs *g, int64_t step);
