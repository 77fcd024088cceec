/* rank_loader.h: iterates over the processes of a job. They are loaded and analysed in parallel, passed to a
 * visitor one at a time and in order, and then freed. Only a few are in memory at once, however many there
 * are. */
#pragma once

#include "analyze/analysis.h"
#include "import/input.h"

typedef struct {
    void *context;  /* Passed to both callbacks. */
    hs_stage stage; /* How far each rank is analysed before its visit. */
    /* Called for each rank. It may take over the analysis, by copying `*a` and zeroing it. Returns false if
     * out of memory. */
    bool (*visit)(void *context, hs_analysis *a, const hs_source *source);
    /* Called instead for a file that was found in a folder and is not a readable trace. If no file is
     * readable, the last one is an error instead. Returns false if out of memory. */
    bool (*skip)(void *context, const char *why);
    hs_progress progress;
} hs_rank_visitor;

/* Visits every source of `input`, and stops at the first error. */
hs_status hs_each_rank(const hs_input *input, const hs_rank_visitor *visitor, hs_error *err);
