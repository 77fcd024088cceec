/* normalize.c: JSON escapes, unescaped Windows paths, and the layout of shapes. */
#include "import/kineto/normalize.h"

#include "import/kineto/json_cursor.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* JSON's two-character escapes, and the bytes they stand for. The first CONTROL_ESCAPES are control
 * characters. */
static const char escape_letters[] = "bfnrt\"\\/";
static const char escaped_bytes[] = "\b\f\n\r\t\"\\/";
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

/* Returns the first `byte` from `at` up to `end`, or NULL. `at` may be past `end`. */
static const char *find_byte(const char *at, const char *end, char byte) {
    return at < end ? memchr(at, byte, (size_t)(end - at)) : NULL;
}

/* torch on Windows wrote paths without escaping their backslashes. The signs are an invalid escape, or the
 * escape of a control character in something that looks like a path, as in torch\nn\functional.py(12). */
static bool has_literal_backslashes(hs_slice raw) {
    const char *end = raw.at + raw.len;
    bool has_drive_letter = raw.len > 2 && raw.at[1] == ':' && raw.at[2] == '\\';
    bool is_path = has_drive_letter || memmem(raw.at, raw.len, ".py(", 4);
    for (const char *at = find_byte(raw.at, end, '\\'); at; at = find_byte(at + 2, end, '\\')) {
        const char *letter = at + 1 < end ? memchr(escape_letters, at[1], sizeof escape_letters - 1) : NULL;
        if (!letter && unicode_escape(at, end) == HS_NONE)
            return true;
        if (letter && is_path && letter < escape_letters + CONTROL_ESCAPES)
            return true;
    }
    return false;
}

static bool is_high_surrogate(uint32_t unit) {
    return unit >= 0xd800 && unit <= 0xdbff;
}

static bool is_low_surrogate(uint32_t unit) {
    return unit >= 0xdc00 && unit <= 0xdfff;
}

/* Appends what the valid escape at `at` stands for, and returns the escape's length. */
static size_t unescape(hs_text *out, const char *at, const char *end) {
    uint32_t point = unicode_escape(at, end);
    if (point == HS_NONE) {
        const char *letter = strchr(escape_letters, at[1]);
        assert(letter);
        hs_text_append(out, (hs_slice){&escaped_bytes[letter - escape_letters], 1});
        return 2;
    }
    uint32_t low = unicode_escape(at + 6, end);
    if (is_high_surrogate(point) && is_low_surrogate(low)) {
        hs_text_code_point(out, 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff)));
        return 12;
    }
    bool is_invalid = point == 0 || is_high_surrogate(point) || is_low_surrogate(point);
    hs_text_code_point(out, is_invalid ? HS_REPLACEMENT : point);
    return 6;
}

uint32_t hs_normalize_string(hs_text *out, hs_slice raw) {
    bool literal = has_literal_backslashes(raw);
    bool replaced = false;
    for (const char *at = raw.at, *end = at + raw.len; at < end;) {
        const char *escape = literal ? NULL : find_byte(at, end, '\\');
        replaced |= hs_text_utf8(out, hs_slice_between(at, escape ? escape : end));
        if (!escape)
            break;
        at = escape + unescape(out, escape, end);
    }
    return (uint32_t)literal << HS_STAT_BACKSLASHES | (uint32_t)replaced << HS_STAT_NOT_UTF8;
}

/* Appends one input's sizes, leaving out those in nested arrays, which describe a list of tensors. `at` is
 * just past the input's opening bracket; returns the position just past its closing bracket. */
static const char *append_sizes(hs_text *out, const char *at, const char *end) {
    size_t start = out->len;
    bool is_list = false;
    for (int64_t depth = 1; at < end && depth;) {
        const char *word = at;
        while (at < end && (isdigit((unsigned char)*at) || *at == '-' || *at == '.'))
            at++;
        int64_t size = hs_json_decimal(hs_slice_between(word, at), 0);
        if (size != HS_UNKNOWN && !is_list)
            hs_text_printf(out, "%s%" PRId64, out->len > start ? ", " : "", size);
        if (at > word)
            continue;
        if (*at == '[') {
            is_list = true;
            depth++;
        } else if (*at == ']') {
            depth--;
        }
        at++;
    }
    return at;
}

void hs_normalize_shapes(hs_text *out, hs_slice raw) {
    assert(out->len == 0);
    const char *end = raw.at + raw.len;
    for (const char *at = find_byte(raw.at + 1, end, '['); at; at = find_byte(at, end, '[')) {
        hs_text_add(out, out->len ? ", [" : "[[");
        at = append_sizes(out, at + 1, end);
        hs_text_add(out, "]");
    }
    if (out->len)
        hs_text_add(out, "]");
}
