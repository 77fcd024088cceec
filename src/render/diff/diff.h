/* diff.h: the answer of `hotstep diff`. `gate` is the share that --fail-over allows, or NaN. */
#pragma once

#include "compare/comparison.h"
#include "format/terminal.h"

void hs_comparison_json(const hs_comparison *c, double gate, hs_text *out);
/* One sentence on a series that both have. */
void hs_format_series_diff(hs_text *out, const hs_comparison *c, hs_series_id id);
void hs_comparison_text(const hs_comparison *c, double gate, const hs_terminal *t);
