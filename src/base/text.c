#include "base/text.h"

#include "base/vec.h"

#include <stdio.h>

static bool make_room(hs_text *text, size_t more) {
    text->failed = text->failed || !hs_vec_reserve(text, text->len + more + 1);
    return !text->failed;
}

void hs_text_append(hs_text *text, hs_slice bytes) {
    if (!bytes.len || !make_room(text, bytes.len))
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
    if (len > 0 && make_room(text, (size_t)len))
        text->len += (size_t)vsnprintf(text->at + text->len, (size_t)len + 1, format, args);
}

void hs_text_printf(hs_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    hs_text_vprintf(text, format, args);
    va_end(args);
}

void hs_text_code_point(hs_text *text, uint32_t code_point) {
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t len = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = len - 1; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3f));
    bytes[0] = (char)(lead[len] | code_point);
    hs_text_append(text, (hs_slice){bytes, len});
}

uint32_t hs_utf8_next(hs_slice *bytes) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)bytes->at;
    size_t len = *at < 0x80 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t point = len == 1 ? *at : *at & (0x7fu >> len);
    bool valid = len <= bytes->len && (*at < 0x80 || (*at >= 0xc0 && *at < 0xf8));
    for (size_t i = 1; valid && i < len; i++) {
        valid = (at[i] & 0xc0) == 0x80;
        point = point << 6 | (at[i] & 0x3fu);
    }
    valid = valid && point >= least[len] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
    *bytes =
        valid ? (hs_slice){bytes->at + len, bytes->len - len} : (hs_slice){bytes->at + 1, bytes->len - 1};
    return valid ? point : HS_NONE;
}

bool hs_text_utf8(hs_text *text, hs_slice bytes) {
    bool replaced = false;
    const char *clean = bytes.at;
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
    bool written = file && fwrite(hs_text_string(text), 1, text->len, file) == text->len;
    return file && fclose(file) == 0 && written ? HS_OK : hs_fail_os(err, path);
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
