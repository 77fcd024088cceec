/* grid_text.h: a grid as text, in each of the formats of `hotstep top`. */
#pragma once

#include "format/grid.h"
#include "format/json_writer.h"
#include "format/terminal.h"

/* An array of objects. */
void hs_grid_json(hs_writer *w, const char *key, const hs_grid *grid);
/* RFC 4180. A text that a spreadsheet would run as a formula gets an apostrophe before it. */
void hs_grid_csv(hs_text *out, const hs_grid *grid);
/* The numbers first, so that long names cannot push them out of line. Those that leave the first name too
 * little room are left out, from the right. Returns how many were. */
size_t hs_grid_terminal(const hs_terminal *t, const hs_grid *grid, int indent);
