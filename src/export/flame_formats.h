/* flame_formats.h: writes a finished flame in the formats that other tools read. docs/html-report.md
 * describes each. All append to `out`, and set `out->failed` if out of memory. `weight` is CPU time, device
 * time or memory. */
#pragma once

#include "base/text.h"
#include "query/flame.h"

/* Folded stacks: one line for each stack, with its microseconds or bytes. */
void hs_flame_folded(const hs_flame *f, hs_weight weight, hs_text *out);
/* A flame graph as an SVG image, with its root at the top. */
void hs_flame_svg(const hs_flame *f, hs_weight weight, const char *title, hs_text *out);
/* A "sampled" profile in speedscope's JSON format. */
void hs_flame_speedscope(const hs_flame *f, hs_weight weight, const char *title, hs_text *out);
/* A gzipped pprof profile. It holds all three weights, and `weight` is the default one. `profiled` is the
 * interval that the flame covers. */
void hs_flame_pprof(const hs_flame *f, hs_weight weight, hs_interval profiled, hs_text *out);
