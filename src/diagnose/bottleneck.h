/* bottleneck.h: says what bounds a rank's speed, from the cost table. */
#pragma once

#include "analyze/analysis.h"
#include "base/text.h"

/* Appends a sentence or two. */
void hs_format_bottleneck(hs_text *out, const hs_analysis *a);
