/* chrome.h: writes all ranks as one trace in Chrome's JSON format, for Perfetto. Events are streamed to the
 * file, so only one rank need be in memory. */
#pragma once

#include "analyze/analysis.h"
#include "base/text.h"

#include <stdio.h>

/* Set `file`, and zero the rest. The caller checks ferror(file) for write errors. */
typedef struct {
    FILE *file;
    int64_t base_ns;       /* The time that is written as 0. */
    int64_t ranks, events; /* How many have been written. */
} hs_chrome;

/* Writes one rank's events. `a` must be analysed through all stages. `rank` is HS_UNKNOWN if there is only
 * one. Returns false if out of memory. */
HS_MUST_USE bool hs_chrome_add(hs_chrome *chrome, const hs_analysis *a, int64_t rank);
/* Ends the JSON document. Does not close the file. */
void hs_chrome_finish(hs_chrome *chrome);
