/* json_writer.h: appends JSON to a text, one value at a time. Numbers do not depend on the locale.
 *
 * Every function takes the value's `key`, which is NULL inside an array and at the top level. Running out of
 * memory sets `out->failed`, so the caller checks once, at the end. */
#pragma once

#include "base/stats.h"
#include "base/text.h"

/* The value of "schema" in every command's JSON. */
enum { HS_JSON_SCHEMA = 1 };

/* Set `out`, and zero the rest. */
typedef struct {
    hs_text *out;
    int depth;      /* The number of open objects and arrays. */
    int flat_from;  /* The depth from which values share one line, or 0. */
    bool has_value; /* The innermost open container is not empty, so the next value needs a comma. */
} hs_json_writer;

/* Opens an object or array: `bracket` is '{' or '['. With `flat`, everything inside stays on one line. */
void hs_json_write_open(hs_json_writer *w, const char *key, char bracket, bool flat);
/* If `exists`, opens a flat object for the caller to fill and close; otherwise writes null.
 * Returns `exists`. */
bool hs_json_write_open_if(hs_json_writer *w, const char *key, bool exists);
/* Closes the innermost container: `bracket` is '}' or ']'. Closing the outermost also ends the line. */
void hs_json_write_close(hs_json_writer *w, char bracket);

/* Writes null for NULL. Invalid UTF-8 becomes U+FFFD. */
void hs_json_write_string(hs_json_writer *w, const char *key, const char *text);
/* Writes an array of `len` strings. */
void hs_json_write_strings(hs_json_writer *w, const char *key, const char *const *texts, size_t len);
/* Both write null for HS_UNKNOWN. */
void hs_json_write_integer(hs_json_writer *w, const char *key, int64_t number);
void hs_json_write_microseconds(hs_json_writer *w, const char *key, int64_t ns);
/* Rounds to six decimals. Writes null for NaN and infinities. */
void hs_json_write_real(hs_json_writer *w, const char *key, double number);
/* Rounds to nine significant digits, for values of any magnitude, such as a loss. Whole numbers, NaN and
 * infinities are written as by hs_json_write_real. */
void hs_json_write_significant(hs_json_writer *w, const char *key, double number);
/* Writes true or false. */
void hs_json_write_bool(hs_json_writer *w, const char *key, bool flag);
/* Writes two members: the value under `key`, and [low, high] under "interval". Each is null if NaN. */
void hs_json_write_ratio(hs_json_writer *w, const char *key, hs_ratio ratio);
/* Copies `json`, which must be a valid JSON value. */
void hs_json_write_raw(hs_json_writer *w, const char *key, const char *json);

/* Appends `ns` as microseconds, exactly: with up to three decimals. */
void hs_format_microseconds(hs_text *out, int64_t ns);
