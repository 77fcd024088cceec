/* graph_retention.h: detects autograd graphs that outlive their step. The caller attaches probes to graphs,
 * and reports when each probe is created and freed. The probes of one step form a generation. Steps count
 * from 1. */
#pragma once

#include "base/base.h"

/* Zero-initialise it. */
typedef struct {
    struct {
        int64_t step;
        uint32_t live_probes; /* 0 if the slot is free. */
    } generations[32];
    int64_t latest_step;        /* The latest step that got a probe. */
    uint32_t latest_generation; /* That step's slot, or HS_NONE if none was free. */
    uint32_t latest_probes;     /* How many probes that step got. */
    bool recently_retained;     /* A recent step's graph is still alive, so every step gets probes. */
} hs_graph_retention;

/* Whether a graph of this step should get a probe, even if nothing else needs one. */
bool hs_graph_retention_wants_probe(const hs_graph_retention *g, int64_t step);
/* Counts a new probe. Returns its generation, which may be HS_NONE. */
uint32_t hs_graph_retention_add_probe(hs_graph_retention *g, int64_t step);
/* Counts a probe as freed. `generation` is what hs_graph_retention_add_probe returned. */
void hs_graph_retention_remove_probe(hs_graph_retention *g, uint32_t generation);
/* Call this at the end of each step. If the graphs of many steps are still alive, returns their age in steps,
 * ignoring the oldest few. Otherwise returns 0. */
int64_t hs_graph_retention_end_step(hs_graph_retention *g, int64_t step);
