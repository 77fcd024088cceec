/* import_stats.h: counters of input that was skipped, repaired or missing. A damaged event raises a counter
 * and loading goes on; reports show the counters, so that a reader knows how far to trust the totals. The
 * sentences in import_stats.c say what each counter means. */
#pragma once

#include "base/text.h"

typedef enum {
    /* Raised while a trace is read. */
    HS_NOTICE_INVALID_JSON,
    HS_NOTICE_STRAY_QUOTES,
    HS_NOTICE_BACKSLASHES,
    HS_NOTICE_NOT_UTF8,
    HS_NOTICE_QUOTED_TIME,
    HS_NOTICE_LOST_ARGS,
    HS_NOTICE_BROKEN_EVENT,
    HS_NOTICE_BROKEN_HEADER,
    HS_NOTICE_NO_TIME,
    HS_NOTICE_NEGATIVE_DURATION,
    HS_NOTICE_ENDLESS,
    HS_NOTICE_UNPAIRED_PHASE,
    HS_NOTICE_UNKNOWN_CATEGORY,
    HS_NOTICE_LEGACY_DEVICE,
    HS_NOTICE_LEGACY_LAUNCH,
    /* Raised by the analysis. */
    HS_NOTICE_CROSSING,
    HS_NOTICE_COVERING_KERNEL,
    HS_NOTICE_ORPHAN_KERNEL,
    /* Raised while an event log is read. */
    HS_NOTICE_BROKEN_RECORD,
    HS_NOTICE_KINDS,
} hs_notice;

_Static_assert(HS_NOTICE_KINDS <= 32, "the trace reader keeps sets of these in a uint32_t");

/* Appends one sentence that reports `count` cases of `stat`. */
void hs_notice_describe(hs_text *out, hs_notice stat, int64_t count);
