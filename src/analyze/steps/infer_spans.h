/* infer_spans.h: for a bare trace, the spans that the recorder would have logged, read from its operators.
 * Steps and phases then come from the same code as a recording's. */
#pragma once

#include "analyze/analysis.h"

HS_MUST_USE bool hs_infer_spans(hs_analysis *a);
