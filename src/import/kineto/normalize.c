#include "import/kineto/normalize.h"

#include "import/kineto/json_cursor.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

static const char escape_letters[] = "bfnrt\"\\/", escape_meanings[] = "\b\f\n\r\t\"\\/";
enum { CONTROL_ESCAPES = 5 };

/* The value of \uXXXX at `at`, or HS_NONE. */
static uint32_t unicode_escape(const char *at, const char *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return HS_NONE;
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        digits[i] = at[i + 2];
        if (!isxdigit((unsigned char)digits[i]))
            return HS_NONE;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* torch on Windows left paths unescaped. One bad escape gives that away; so does a "control character" in
 * what is plainly a path, as in torch\nn\functional.py(12). */
static bool has_literal_backslashes(hs_slice raw) {
    const char *end = raw.at + raw.len;
    bool is_path =
        memmem(raw.at, raw.len, ".py(", 4) || (raw.len > 2 && raw.at[1] == ':' && raw.at[2] == '\\');
    for (const char *at = raw.at; at < end && (at = memchr(at, '\\', (size_t)(end - at))); at += 2) {
        const char *letter = at + 1 < end ? memchr(escape_letters, at[1], sizeof escape_letters - 1) : NULL;
        if (letter ? is_path && letter < escape_letters + CONTROL_ESCAPES
                   : unicode_escape(at, end) == HS_NONE)
            return true;
    }
    return false;
}

/* Appends what the valid escape at `at` stands for, and returns its length. */
static size_t unescape(hs_text *out, const char *at, const char *end) {
    uint32_t point = unicode_escape(at, end);
    if (point == HS_NONE) {
        hs_text_append(out, (hs_slice){&escape_meanings[strchr(escape_letters, at[1]) - escape_letters], 1});
        return 2;
    }
    uint32_t low = unicode_escape(at + 6, end);
    if (point >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
        hs_text_code_point(out, 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff)));
        return 12;
    }
    hs_text_code_point(out, point == 0 || point >> 11 == 0xd800 >> 11 ? HS_REPLACEMENT : point);
    return 6;
}

uint32_t hs_spell_string(hs_text *out, hs_slice raw) {
    bool literal = has_literal_backslashes(raw), replaced = false;
    for (const char *at = raw.at, *end = at + raw.len; at < end;) {
        const char *escape = literal ? NULL : memchr(at, '\\', (size_t)(end - at));
        replaced |= hs_text_utf8(out, hs_slice_between(at, escape ? escape : end));
        at = escape ? escape + unescape(out, escape, end) : end;
    }
    return (uint32_t)literal << HS_NOTICE_BACKSLASHES | (uint32_t)replaced << HS_NOTICE_NOT_UTF8;
}

/* Appends one input's sizes. `at` is past its opening bracket; returns the position past its closing one. */
static const char *spell_input(hs_text *out, const char *at, const char *end) {
    size_t start = out->len;
    bool is_list = false;
    for (int64_t depth = 1; at < end && depth;) {
        const char *word = at;
        while (at < end && (isdigit((unsigned char)*at) || *at == '-' || *at == '.'))
            at++;
        int64_t size = hs_json_decimal(hs_slice_between(word, at), 0);
        if (size != HS_UNKNOWN && !is_list)
            hs_text_printf(out, "%s%" PRId64, out->len > start ? ", " : "", size);
        if (at == word) {
            is_list |= *at == '[';
            depth += (*at == '[') - (*at == ']');
            at++;
        }
    }
    return at;
}

void hs_spell_shapes(hs_text *out, hs_slice raw) {
    const char *end = raw.at + raw.len, *opening = "[[";
    for (const char *at = raw.at + 1; at < end && (at = memchr(at, '[', (size_t)(end - at)));
         opening = ", [") {
        hs_text_add(out, opening);
        at = spell_input(out, at + 1, end);
        hs_text_add(out, "]");
    }
    if (out->len)
        hs_text_add(out, "]");
}
