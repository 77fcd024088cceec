/* table_grid.h: presents a table of costs as a grid, and sorts it by the grid's columns. */
#pragma once

#include "format/grid.h"
#include "query/table.h"

/* Sorts the rows by the numeric column `key`, largest first. NULL or an unknown key means the time in the
 * run. */
void hs_table_sort(hs_table *table, const char *key);
/* A grid of the first `limit` rows, or of all rows for 0. It borrows `table`. Columns that are blank in all
 * those rows get no heading, which hides them on a terminal. */
hs_grid hs_table_grid(const hs_table *table, size_t limit);
/* Likewise, with the columns of the whole run first. */
hs_grid hs_table_terminal_grid(const hs_table *table, size_t limit);
