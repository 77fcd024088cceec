/* chrome.h: ranks as one trace in Chrome's JSON format, for Perfetto. It is written as it is made. */
#pragma once

#include "analyze/analysis.h"
#include "base/text.h"

#include <stdio.h>

/* Set `file`, and zero the rest. Errors of writing are left in the file. */
typedef struct {
    FILE *file;
    int64_t base_ns, ranks, events;
} hs_chrome;

/* Needs all stages. `rank` is HS_UNKNOWN for the only one. */
HS_MUST_USE bool hs_chrome_add(hs_chrome *chrome, const hs_analysis *a, int64_t rank);
void hs_chrome_finish(hs_chrome *chrome);
