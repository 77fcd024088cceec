/* text.h: a growing string. Zero-initialise one to start. An append that finds no memory sets `failed`
 * and later ones do nothing, so a writer checks once, at the end. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

typedef struct {
    char *at; /* NUL-terminated once anything was appended. */
    size_t len, cap;
    bool failed;
} hs_text;

void hs_text_append(hs_text *text, hs_slice bytes);
void hs_text_add(hs_text *text, const char *string);
void hs_text_repeat(hs_text *text, const char *string, int64_t times);
void hs_text_printf(hs_text *text, const char *format, ...) HS_PRINTF(2, 3);
void hs_text_vprintf(hs_text *text, const char *format, va_list args) HS_PRINTF(2, 0);
void hs_text_code_point(hs_text *text, uint32_t code_point);
/* Appends `bytes` as valid UTF-8: U+FFFD stands for NUL and for each stray byte. True if it had to. */
bool hs_text_utf8(hs_text *text, hs_slice bytes);
/* Makes it the whole of that file. */
hs_status hs_text_save(const hs_text *text, const char *path, hs_error *err);
void hs_text_clear(hs_text *text);
void hs_text_free(hs_text *text);

static inline const char *hs_text_string(const hs_text *text) {
    return text->at ? text->at : "";
}

static inline hs_slice hs_text_slice(const hs_text *text) {
    return (hs_slice){hs_text_string(text), text->len};
}

#define HS_REPLACEMENT 0xfffdu

/* Removes one character from the front of `bytes`, which must not be empty. A stray byte gives HS_NONE. */
uint32_t hs_utf8_next(hs_slice *bytes);
