/* format.h: the formats of answers, and how a word from the user picks one thing of several. */
#pragma once

#include "base/error.h"

/* A report has the first HS_REPORT_FORMATS of these, and a table has all. */
typedef enum {
    HS_FORMAT_TEXT,
    HS_FORMAT_JSON,
    HS_FORMAT_CSV,
    HS_FORMATS,
    HS_REPORT_FORMATS = HS_FORMAT_CSV
} hs_format;

hs_status hs_choose_format(const char *word, size_t count, hs_format *format, hs_error *err);
/* The error lists the choices. */
hs_status hs_choose(const char *what, const char *word, const char *const *choices, size_t count,
                    size_t *index, hs_error *err);
