/* json_writer.h: writes JSON. Numbers never pass through the locale. `key` is NULL inside an array. */
#pragma once

#include "base/stats.h"
#include "base/text.h"

enum { HS_JSON_SCHEMA = 1 };

/* Set `out`, and zero the rest. */
typedef struct {
    hs_text *out;
    int depth;
    int flat_from; /* The depth from which values share a line, or 0. */
    bool has_value;
} hs_writer;

/* `bracket` is '{' or '['. With `flat`, all that is inside stays on one line. */
void hs_write_open(hs_writer *w, const char *key, char bracket, bool flat);
/* Writes null, or opens a flat object for the caller to fill and close. */
bool hs_write_open_if(hs_writer *w, const char *key, bool exists);
void hs_write_close(hs_writer *w, char bracket);
/* NULL and HS_UNKNOWN are null. */
void hs_write_string(hs_writer *w, const char *key, const char *text);
void hs_write_integer(hs_writer *w, const char *key, int64_t number);
void hs_write_microseconds(hs_writer *w, const char *key, int64_t ns);
/* To six decimals, or to nine significant digits. What is not finite is null. */
void hs_write_real(hs_writer *w, const char *key, double number);
void hs_write_figure(hs_writer *w, const char *key, double number);
void hs_write_flag(hs_writer *w, const char *key, bool flag);
void hs_write_strings(hs_writer *w, const char *key, const char *const *texts, size_t len);
/* Its bounds go under "interval". Both are null if it is NaN. */
void hs_write_ratio(hs_writer *w, const char *key, hs_ratio ratio);
/* `json` goes out as it is. */
void hs_write_raw(hs_writer *w, const char *key, const char *json);

/* Exact: three decimals at most. */
void hs_text_microseconds(hs_text *out, int64_t ns);
