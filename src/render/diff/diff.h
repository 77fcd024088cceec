/* diff.h: the output of `hotstep diff`. `gate` is the slowdown that --fail-over allows, as a share, or NaN if
 * the option was not given. */
#pragma once

#include "compare/runs/comparison.h"
#include "format/terminal.h"

/* Appends the comparison as JSON. */
void hs_comparison_json(const hs_comparison *c, double gate, hs_text *out);
/* Prints the change in step time, what accounts for it, peak memory, new and gone findings, and the gate. */
void hs_comparison_text(const hs_comparison *c, double gate, const hs_terminal *t);
/* Appends the headline for a series that both sides have: "A step: 48.0 ms → 31.2 ms, 1.54x as
 * fast (...)". */
void hs_format_series_diff(hs_text *out, const hs_comparison *c, hs_series_id id);
