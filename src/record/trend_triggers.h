/* trend_triggers.h: watches, from step to step, for faults that begin after the window: memory that piles up,
 * and steps that slow down. It logs the levels and the core's speed, and says when a closer look is due. Each
 * kind of look keeps within a share of the time. */
#pragma once

#include "log/writer.h"

/* Zero-initialise it, and set `log` and `began_ns`. */
typedef struct {
    hs_log *log;
    int64_t began_ns;
    int64_t device_bytes; /* What tensors take on the job's GPU; the caller sets it. */

    int64_t level_step, level_cost_ns, logged_age;
    int64_t settled_bytes, counted_bytes; /* The first level that counts, and the highest at a census. */
    int64_t census_step, census_age;
    int64_t census_cost_ns; /* The caller adds it. */

    int64_t last_end_ns, yardstick_due_ns;
    int64_t block_steps, block_best_ns; /* Steps go by blocks, each judged by its quickest. */
    int64_t best_ns;
    int slow_blocks, late_windows;
} hs_trends;

enum {
    HS_TREND_CENSUS = 1 << 0, /* Find out which variables hold tensors and graphs. */
    HS_TREND_WINDOW = 1 << 1,
};

/* Returns what is due. `graph_age` is from hs_graphs_end_step. A window upsets both memory and time. */
unsigned hs_trends_end_step(hs_trends *t, int64_t step, int64_t end_ns, int64_t graph_age, bool in_window);
void hs_trends_flush(hs_trends *t);
