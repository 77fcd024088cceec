/* top.h: the answer of `hotstep top`: a table over all ranks, sorted and cut to length. */
#pragma once

#include "analyze/rank_loader.h"
#include "format/grid.h"
#include "format/options.h"
#include "format/terminal.h"
#include "query/table.h"

/* Zero-initialise it, then call hs_top_start. */
typedef struct {
    hs_table table;
    const char *sort; /* A numeric key, or NULL for self time: the device's, where there is any. */
    size_t limit;     /* 0 for all rows. */
    bool recorded;
    hs_strings warnings;
} hs_top;

/* Checks the words, so that a typing error costs no reading. */
hs_status hs_top_start(hs_top *top, const char *by, const char *sort, size_t limit, hs_error *err);
/* Either of these fills it. */
hs_status hs_top_read(hs_top *top, const hs_input *input, hs_progress progress, hs_error *err);
hs_status hs_top_take(hs_top *top, const hs_analysis *a, hs_error *err);
void hs_top_render(const hs_top *top, hs_format format, const hs_terminal *t);
void hs_top_free(hs_top *top);

/* Sorts by a column's key, the largest first. An unknown key, or NULL, means self time. */
void hs_table_sort(hs_table *table, const char *key);
/* The first `limit` rows, or all for 0. It borrows the table. */
hs_grid hs_table_grid(const hs_table *table, size_t limit);
