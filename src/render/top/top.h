/* top.h: the output of `hotstep top`: one table over all ranks, sorted and cut to length. */
#pragma once

#include "analyze/rank_loader.h"
#include "format/options.h"
#include "format/terminal.h"
#include "query/table.h"

/* Zero-initialise it, call hs_top_start, and fill it with either hs_top_read or hs_top_from_analysis. */
typedef struct {
    hs_table table;
    const char *sort; /* A numeric column's key, or NULL for the share of the run. */
    size_t limit;     /* The maximum number of rows to show; 0 for all. */
    bool recorded;    /* The input is a run folder of hotstep's, not a bare trace. */
    bool has_samples, has_windows;
    hs_strings warnings; /* Interned, so that a warning that several ranks share appears once. */
} hs_top;

/* Validates the grouping `by` and the key `sort`, which may be NULL, so that a typo fails before any file is
 * read. */
hs_status hs_top_start(hs_top *top, const char *by, const char *sort, size_t limit, hs_error *err);
/* Fills and sorts the table by reading every rank of `input`, one at a time. */
hs_status hs_top_read(hs_top *top, const hs_input *input, hs_progress progress, hs_error *err);
/* Fills and sorts the table from one rank that is already in memory. */
hs_status hs_top_from_analysis(hs_top *top, const hs_analysis *a, hs_error *err);
/* Appends the table to `t->out`. Only the JSON format includes the warnings. */
void hs_top_render(const hs_top *top, hs_format format, const hs_terminal *t);
void hs_top_free(hs_top *top);
