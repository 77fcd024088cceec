/* options.h: the values of the --format option, and their parsing. */
#pragma once

#include "base/error.h"

/* For `hotstep top`. `hotstep prove` and `hotstep system` offer only the first two. */
typedef enum { HS_FORMAT_TEXT, HS_FORMAT_JSON, HS_FORMAT_CSV, HS_FORMATS } hs_format;

/* For `hotstep report`. */
typedef enum {
    HS_REPORT_TEXT,
    HS_REPORT_JSON,
    HS_REPORT_SARIF,
    HS_REPORT_LINES,
    HS_REPORT_HTML,
    HS_REPORT_FORMATS
} hs_report_format;

/* Both parse a format's name. An unknown name is a usage error whose message lists the choices.
 * The first function accepts only the first `count` formats. */
hs_status hs_choose_format(const char *name, size_t count, hs_format *format, hs_error *err);
hs_status hs_choose_report_format(const char *name, hs_report_format *format, hs_error *err);
