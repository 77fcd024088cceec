/* options.h: the formats of answers, and how a word from the user picks one thing of several. */
#pragma once

#include "base/error.h"

/* Of a table. */
typedef enum { HS_FORMAT_TEXT, HS_FORMAT_JSON, HS_FORMAT_CSV, HS_FORMATS } hs_format;
typedef enum {
    HS_REPORT_TEXT,
    HS_REPORT_JSON,
    HS_REPORT_SARIF,
    HS_REPORT_LINES,
    HS_REPORT_HTML,
    HS_REPORT_FORMATS
} hs_report_format;

/* Among the first `count`. */
hs_status hs_choose_format(const char *word, size_t count, hs_format *format, hs_error *err);
hs_status hs_choose_report_format(const char *word, hs_report_format *format, hs_error *err);
