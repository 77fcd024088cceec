/* import_stats.h: what was skipped, repaired or missing in the input. One odd event raises a counter and the
 * load goes on; reports show the counters, so that a reader knows how far to trust the totals. */
#pragma once

#include "base/text.h"

typedef enum {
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
    HS_NOTICE_CROSSING,
    HS_NOTICE_COVERING_KERNEL,
    HS_NOTICE_ORPHAN_KERNEL,
    HS_NOTICE_BROKEN_RECORD,
    HS_NOTICE_KINDS,
} hs_notice;

/* Appends one sentence about `count` cases of `notice`. */
void hs_notice_describe(hs_text *out, hs_notice notice, int64_t count);
