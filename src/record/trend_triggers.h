/* trend_triggers.h: watches from step to step for faults that begin after the window: memory that grows, and
 * steps that slow down. It logs resource samples and CPU calibrations, and tells the caller when a heap walk
 * or another window is due. Samples and heap walks each keep within a share of the run's time. */
#pragma once

#include "log/writer.h"

/* Zero-initialise it, and set `log` and `started_ns`. */
typedef struct {
    hs_log *log;
    int64_t started_ns;
    int64_t device_bytes; /* The caller sets this to the bytes of tensors on the job's GPU. */
    /* The caller sets this to the length of a recent step on the GPU's clock, if it has one. The host's steps
     * say nothing: they are short while it runs ahead, and long once the GPU's queue is full. */
    int64_t device_step_ns;
    int64_t calibration_due_ns;
    int64_t source_due_ns; /* From `started_ns`. */

    /* Resource samples. */
    int64_t sample_step;           /* The step of the latest sample. */
    int64_t sample_cost_ns;        /* The cost of all samples. */
    int64_t max_sampled_graph_age; /* The highest graph age that a sample has logged. */

    /* Heap walks. */
    int64_t baseline_bytes;       /* Memory in use at the first sample after the job has settled. */
    int64_t walk_step;            /* The step of the latest walk. */
    int64_t max_walked_bytes;     /* The most memory in use at any walk, or else the baseline. */
    int64_t max_walked_graph_age; /* The highest graph age at any walk. */
    int64_t walk_cost_ns;         /* The caller adds the cost of each walk. */

    /* Slowdowns. Steps are grouped in blocks, and each block is judged by its fastest step. */
    int64_t last_step_end_ns;
    int64_t block_steps, block_min_ns; /* For the block that is being filled. */
    int64_t baseline_ns;               /* The fastest step since the latest slowdown. */
    int slow_blocks;                   /* How many blocks in a row have been slow. */
    int slowdown_windows;              /* How many windows slowdowns have triggered. */
} hs_trend_triggers;

enum {
    HS_TRIGGER_HEAP_WALK = 1 << 0, /* Find out which variables retain tensors and graphs. */
    HS_TRIGGER_WINDOW = 1 << 1,    /* Take another window. */
    HS_TRIGGER_SOURCE = 1 << 2,    /* Log the source of the lines that stack samples have met. */
};

/* Takes the samples that are due at the end of a step, and returns HS_TRIGGER_* flags. `graph_age` comes from
 * hs_graph_retention_end_step. Steps inside a window are skipped, since a window distorts memory and time. */
unsigned hs_trend_triggers_end_step(hs_trend_triggers *t, int64_t step, int64_t end_ns, int64_t graph_age,
                                    bool in_window);
/* Logs how much of the process's resident memory is backed by files. */
void hs_trend_triggers_log_shared_rss(hs_trend_triggers *t);
