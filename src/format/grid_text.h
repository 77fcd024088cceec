/* grid_text.h: writes a grid as JSON, as CSV, or as aligned columns for a terminal. */
#pragma once

#include "format/grid.h"
#include "format/json_writer.h"
#include "format/terminal.h"

/* Writes an array with one object for each row. */
void hs_grid_write_json(hs_json_writer *w, const char *key, const hs_grid *grid);
/* Appends RFC 4180 CSV with a header row. Text that a spreadsheet would run as a formula is prefixed with an
 * apostrophe. */
void hs_grid_format_csv(hs_text *out, const hs_grid *grid);
/* Prints the columns that have a heading. Numbers come first, so that long names cannot misalign them. If the
 * first text column would get too narrow, numeric columns are dropped from the right. Returns how many were
 * dropped. */
size_t hs_grid_put(const hs_terminal *t, const hs_grid *grid, int indent);
