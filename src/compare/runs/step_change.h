/* step_change.h: how fast one series of steps went, and whether another run's went any differently. With one
 * run on each side, the machine's drift between them has to be told from the job's own change; docs/diff.md
 * says how.
 */
#pragma once

#include "analyze/analysis.h"
#include "analyze/resources/cpu_contention.h"
#include "base/stats.h"

enum { HS_MOST_BLOCKS = 8 };

/* Means over steps that follow each other. */
typedef struct {
    double phase_ns[HS_PHASES];
    double yardstick_ns; /* 0 if unknown. */
} hs_block;

typedef struct {
    int64_t steps;  /* That were timed; 0 if there are none. */
    double samples; /* In each; 0 if unknown. */
    hs_block whole, blocks[HS_MOST_BLOCKS];
    size_t block_len;
    hs_thread_time thread;
    double faulting;        /* See hs_faulting_share. */
    double allocated_bytes; /* In a step that a window saw. */
    int64_t best_yardstick_ns;
    int64_t threads, workers, ranks; /* The job's own load on the cores; the first is 0 if it is unknown. */
    bool on_device;
} hs_tempo;

/* A trace without steps counts as one, of the phase HS_PHASE_OTHER. */
hs_tempo hs_tempo_of(const hs_analysis *a, hs_series_id id);
double hs_block_ns(const hs_block *block);

typedef struct {
    hs_ratio ratio; /* Of the time for the same samples on the same machine; above 1 is slower. */
    double drift;   /* How many times as slow the machine was the second time. */
    double growth;  /* Of the batch; 1 if it is much the same. */
    bool reloaded;  /* The job loads the cores differently, so the drift is not known, and is given as 1. */
} hs_change;

/* Both must have steps. */
hs_change hs_tempo_change(const hs_tempo *before, const hs_tempo *after);
