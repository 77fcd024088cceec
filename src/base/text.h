/* text.h: a growable string, and UTF-8 encoding and decoding. Zero-initialise a text before use. An append
 * that runs out of memory sets `failed`, and later appends do nothing, so a writer checks once, at
 * the end. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

typedef struct {
    char *at; /* NULL until something is appended, and NUL-terminated from then on. */
    size_t len, cap;
    bool failed;
} hs_text;

/* Each of these appends to `text`. */
void hs_text_append(hs_text *text, hs_slice bytes);
void hs_text_add(hs_text *text, const char *string);
void hs_text_repeat(hs_text *text, const char *string, int64_t times);
void hs_text_printf(hs_text *text, const char *format, ...) HS_PRINTF(2, 3);
void hs_text_vprintf(hs_text *text, const char *format, va_list args) HS_PRINTF(2, 0);
/* Appends one Unicode character, encoded as UTF-8. */
void hs_text_code_point(hs_text *text, uint32_t code_point);
/* Appends `bytes` as valid UTF-8, replacing NUL and each invalid byte with U+FFFD. True if any
 * was replaced. */
bool hs_text_utf8(hs_text *text, hs_slice bytes);
/* Writes `text` to `path`, replacing the file's contents. Fails with HS_ERR_MEMORY if an append failed. */
hs_status hs_text_save(const hs_text *text, const char *path, hs_error *err);
/* Empties the text, but keeps its memory and its `failed` flag. */
void hs_text_clear(hs_text *text);
/* Leaves the text empty and usable. */
void hs_text_free(hs_text *text);

/* The contents, never NULL. The next append invalidates the pointer. */
static inline const char *hs_text_string(const hs_text *text) {
    return text->at ? text->at : "";
}

static inline hs_slice hs_text_slice(const hs_text *text) {
    return (hs_slice){hs_text_string(text), text->len};
}

/* U+FFFD, Unicode's replacement character. */
#define HS_REPLACEMENT 0xfffdu

/* Decodes and removes the first character of `bytes`, which must not be empty. If that is not valid UTF-8,
 * removes one byte and returns HS_NONE. */
uint32_t hs_utf8_next(hs_slice *bytes);
