/* import_stats.h: counters of input that was skipped, repaired or missing. A damaged event raises a counter
 * and loading goes on; reports show the counters, so that a reader knows how far to trust the totals. The
 * sentences in import_stats.c say what each counter means. */
#pragma once

#include "base/text.h"

typedef enum {
    /* Raised while a trace is read. */
    HS_STAT_INVALID_JSON,
    HS_STAT_STRAY_QUOTES,
    HS_STAT_BACKSLASHES,
    HS_STAT_NOT_UTF8,
    HS_STAT_QUOTED_TIME,
    HS_STAT_LOST_ARGS,
    HS_STAT_BROKEN_EVENT,
    HS_STAT_BROKEN_HEADER,
    HS_STAT_NO_TIME,
    HS_STAT_NEGATIVE_DURATION,
    HS_STAT_ENDLESS,
    HS_STAT_UNPAIRED_PHASE,
    HS_STAT_UNKNOWN_CATEGORY,
    HS_STAT_LEGACY_DEVICE,
    HS_STAT_LEGACY_LAUNCH,
    /* Raised by the analysis. */
    HS_STAT_CROSSING,
    HS_STAT_COVERING_KERNEL,
    HS_STAT_ORPHAN_KERNEL,
    /* Raised while an event log is read. */
    HS_STAT_BROKEN_RECORD,
    HS_STAT_KINDS,
} hs_import_stat;

_Static_assert(HS_STAT_KINDS <= 32, "the trace reader keeps sets of these in a uint32_t");

/* Appends one sentence that reports `count` cases of `stat`. */
void hs_import_stat_describe(hs_text *out, hs_import_stat stat, int64_t count);
