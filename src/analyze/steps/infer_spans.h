/* infer_spans.h: infers from the operators of a bare trace the spans that the recorder would have logged.
 * Steps and phases then come from the same code as a recording's. */
#pragma once

#include "analyze/analysis.h"

/* Adds the spans to the profile, with a warning if the steps had to be guessed. Needs HS_STAGE_SCOPES. False
 * if out of memory. */
HS_MUST_USE bool hs_infer_spans(hs_analysis *a);
