/* pipeline.h: runs a sequence of items through three stages (fill, work, commit) on several threads. Each
 * item occupies one slot of a ring, whose storage is the caller's. Items are filled one at a time and
 * committed one at a time, both in order; `work` runs on many items at once. Any thread runs whichever stage
 * is due, so decompression overlaps with parsing on two cores, and a single thread is enough. */
#pragma once

#include "base/error.h"
#include "base/threads.h"

enum { HS_MAX_SLOTS = 2 * HS_MAX_THREADS };

typedef struct {
    void *context; /* Passed to each stage. */
    /* Puts the next item in `slot`, and sets `*last` if no item follows. */
    hs_status (*fill)(void *context, unsigned slot, bool *last, hs_error *err);
    void (*work)(void *context, unsigned slot);
    /* Consumes the item in `slot`. Setting `*stop` ends the run early. */
    hs_status (*commit)(void *context, unsigned slot, bool *stop, hs_error *err);
    unsigned threads; /* Including the caller's. */
    unsigned slots;   /* From 1 to HS_MAX_SLOTS. */
} hs_pipeline;

/* Runs until the last item is committed, `commit` asks to stop, or a stage fails. Returns the
 * first failure. */
hs_status hs_pipeline_run(const hs_pipeline *pipeline, hs_error *err);
