/* rank_loader.h: goes through the processes of a job. They are loaded and analysed in parallel, shown to a
 * visitor one at a time and in order, and freed; so memory holds a few of them, however many there are. */
#pragma once

#include "analyze/analysis.h"
#include "import/input.h"

typedef struct {
    void *context;
    hs_stage stage;
    /* Both return false for lack of memory. `visit` may take the analysis, leaving it zeroed. */
    bool (*visit)(void *context, hs_analysis *a, const hs_source *source);
    /* Told of a file in a folder that is no readable trace. If no file is, that is an error instead. */
    bool (*skip)(void *context, const char *why);
    hs_progress progress;
} hs_rank_visitor;

hs_status hs_each_rank(const hs_input *input, const hs_rank_visitor *visitor, hs_error *err);
