/* folded.h: a finished flame, in the formats that other tools read. docs/html-report.md describes each. */
#pragma once

#include "base/text.h"
#include "query/flame.h"

void hs_flame_folded(const hs_flame *f, hs_weight weight, hs_text *out);
void hs_flame_svg(const hs_flame *f, hs_weight weight, const char *title, hs_text *out);
void hs_flame_speedscope(const hs_flame *f, hs_weight weight, const char *title, hs_text *out);
/* It has all the weights, and opens on that one. `when` is the time that was profiled. */
void hs_flame_pprof(const hs_flame *f, hs_weight weight, hs_interval when, hs_text *out);

/* "forward (model.py:12)", "head (Linear)" or "aten::mm", as safe text. Each name takes at most `room`
 * characters, unless that is 0. */
void hs_say_frame(hs_text *out, const hs_frame *frame, int room);
