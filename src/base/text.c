/* text.c: appends to a growable string, and encodes, decodes and repairs UTF-8. */
#include "base/text.h"

#include "base/vec.h"

#include <stdio.h>

/* Makes room for `more` bytes and the terminator. */
static bool reserve(hs_text *text, size_t more) {
    if (!text->failed)
        text->failed = !hs_vec_reserve(text, text->len + more + 1);
    return !text->failed;
}

void hs_text_append(hs_text *text, hs_slice bytes) {
    if (!bytes.len || !reserve(text, bytes.len))
        return;
    memcpy(text->at + text->len, bytes.at, bytes.len);
    text->len += bytes.len;
    text->at[text->len] = '\0';
}

void hs_text_add(hs_text *text, const char *string) {
    hs_text_append(text, hs_slice_of(string));
}

void hs_text_repeat(hs_text *text, const char *string, int64_t times) {
    for (; times > 0; times--)
        hs_text_add(text, string);
}

void hs_text_vprintf(hs_text *text, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    int len = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (len > 0 && reserve(text, (size_t)len))
        text->len += (size_t)vsnprintf(text->at + text->len, (size_t)len + 1, format, args);
}

void hs_text_printf(hs_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    hs_text_vprintf(text, format, args);
    va_end(args);
}

static size_t encoded_len(uint32_t code_point) {
    if (code_point < 0x80)
        return 1;
    if (code_point < 0x800)
        return 2;
    return code_point < 0x10000 ? 3 : 4;
}

void hs_text_code_point(hs_text *text, uint32_t code_point) {
    static const unsigned char lead_bits[] = {0, 0, 0xc0, 0xe0, 0xf0}; /* By length. */
    size_t len = encoded_len(code_point);
    char bytes[4];
    for (size_t i = len - 1; i > 0; i--) {
        bytes[i] = (char)(0x80 | (code_point & 0x3f));
        code_point >>= 6;
    }
    bytes[0] = (char)(lead_bits[len] | code_point);
    hs_text_append(text, (hs_slice){bytes, len});
}

/* The length of the sequence that begins with `lead`, if that is a valid lead byte. */
static size_t sequence_len(unsigned char lead) {
    if (lead < 0x80)
        return 1;
    if (lead < 0xe0)
        return 2;
    return lead < 0xf0 ? 3 : 4;
}

uint32_t hs_utf8_next(hs_slice *bytes) {
    /* By length. A smaller code point is an overlong encoding. */
    static const uint32_t min_point[] = {0, 0, 0x80, 0x800, 0x10000};
    assert(bytes->len > 0);
    const unsigned char *at = (const unsigned char *)bytes->at;
    size_t len = sequence_len(*at);
    uint32_t point = len == 1 ? *at : *at & (0x7fu >> len);
    bool valid = len <= bytes->len && (*at < 0x80 || (*at >= 0xc0 && *at < 0xf8));
    for (size_t i = 1; valid && i < len; i++) {
        valid = (at[i] & 0xc0) == 0x80;
        point = point << 6 | (at[i] & 0x3fu);
    }
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    valid = valid && point >= min_point[len] && point <= 0x10ffff && !is_surrogate;
    size_t consumed = valid ? len : 1;
    *bytes = (hs_slice){bytes->at + consumed, bytes->len - consumed};
    return valid ? point : HS_NONE;
}

bool hs_text_utf8(hs_text *text, hs_slice bytes) {
    bool replaced = false;
    const char *clean = bytes.at; /* The start of the valid bytes that are not appended yet. */
    while (bytes.len) {
        const char *at = bytes.at;
        uint32_t point = hs_utf8_next(&bytes);
        if (point != HS_NONE && point != 0)
            continue;
        hs_text_append(text, hs_slice_between(clean, at));
        hs_text_code_point(text, HS_REPLACEMENT);
        clean = bytes.at;
        replaced = true;
    }
    hs_text_append(text, hs_slice_between(clean, bytes.at));
    return replaced;
}

hs_status hs_text_save(const hs_text *text, const char *path, hs_error *err) {
    if (text->failed)
        return hs_fail_memory(err);
    FILE *file = fopen(path, "we");
    if (!file)
        return hs_fail_os(err, path);
    bool written = fwrite(hs_text_string(text), 1, text->len, file) == text->len;
    bool closed = fclose(file) == 0;
    return written && closed ? HS_OK : hs_fail_os(err, path);
}

void hs_text_clear(hs_text *text) {
    text->len = 0;
    if (text->at)
        text->at[0] = '\0';
}

void hs_text_free(hs_text *text) {
    free(text->at);
    *text = (hs_text){0};
}
