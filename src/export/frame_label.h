/* frame_label.h: the label of a stack frame, as all exports show it. */
#pragma once

#include "base/text.h"
#include "query/flame.h"

/* Appends "forward (model.py:12)", "head (Linear)" or "aten::mm", with control characters escaped. The name
 * and the file are each cut to `max_width` characters, unless that is 0. */
void hs_format_frame(hs_text *out, const hs_frame *frame, int max_width);
