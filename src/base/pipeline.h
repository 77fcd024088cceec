/* pipeline.h: three stages over a ring of slots. Filling and committing each happen one at a time and in
 * order; the work between them runs on every thread. No thread owns a stage: each takes whatever is due,
 * so decompression overlaps with parsing on two cores, and one thread alone gets through too. */
#pragma once

#include "base/error.h"
#include "base/threads.h"

enum { HS_MAX_SLOTS = 2 * HS_MAX_THREADS };

typedef struct {
    void *context;
    hs_status (*fill)(void *context, unsigned slot, bool *last, hs_error *err);
    void (*work)(void *context, unsigned slot);
    /* Setting `*enough` ends the run early. */
    hs_status (*commit)(void *context, unsigned slot, bool *enough, hs_error *err);
    unsigned threads, slots;
} hs_pipeline;

/* Returns the first failure of `fill` or `commit`. */
hs_status hs_pipeline_run(const hs_pipeline *pipeline, hs_error *err);
