/* json_cursor.h: a cursor over JSON as torch writes it, which is not always valid.
 *
 * No function returns an error. A function that cannot parse the text records why in `state`, and the next
 * hs_json_member then ends the caller's loop. The text must be padded with quotes (hs_json_pad). Every scan
 * stops at a quote, so none needs a bounds check; the cursor's position shows afterwards whether it passed
 * the end. */
#pragma once

#include "import/kineto/simd_scan.h"
#include "profile/import_stats.h"

enum { HS_JSON_PADDING = 128, HS_JSON_MAX_DEPTH = 512 };

typedef enum {
    HS_JSON_OK,
    HS_JSON_SHORT,  /* The text ended inside a value, so more text may make it parse. */
    HS_JSON_BROKEN, /* A syntax error. */
    HS_JSON_TOO_DEEP,
} hs_json_state;

typedef struct {
    const char *at, *end;
    hs_json_state state;
    uint32_t repairs; /* One bit for each hs_import_stat that the text has raised. */
    bool lenient;     /* Strings may hold unescaped quotes, so their ends are guessed from what follows. */
} hs_json;

/* Writes HS_JSON_PADDING quotes at `end`, which is just past the text. */
static inline void hs_json_pad(char *end) {
    memset(end, '"', HS_JSON_PADDING);
}

/* These two slow paths take and return the cursor by value, so that the hot path can keep it in registers. */

/* Skips the array or object at the cursor, one token at a time, checking that its brackets match. */
hs_json hs_json_skip_nested(hs_json json);
/* Reads the string at the cursor into `*text` in lenient mode. `is_name` says that it is an event's name. */
hs_json hs_json_lenient_string(hs_json json, bool is_name, hs_slice *text);

/* torch writes some JSON objects between quotes without escaping them. If the string at the cursor is such an
 * object, returns its closing quote; else NULL. */
const char *hs_json_embedded_object_end(const hs_json *json);
/* Returns the decimal number in `text` times 10^scale, rounded, and saturated at the range of int64_t.
 * HS_UNKNOWN if `text` is not a number. */
int64_t hs_json_decimal(hs_slice text, int scale);

HS_INLINE bool hs_json_is_digit(char c) {
    return (unsigned)(c - '0') <= 9;
}

/* Records the first failure. A failure at or past the end of the text is HS_JSON_SHORT, whatever `why` is. */
HS_INLINE void hs_json_stop(hs_json *json, hs_json_state why) {
    if (json->state == HS_JSON_OK)
        json->state = json->at >= json->end ? HS_JSON_SHORT : why;
}

/* Returns the first byte at or after `at` that is not blank. */
HS_INLINE const char *hs_json_after_blanks(const char *at) {
    for (;; at += HS_SCAN_WIDTH) {
        uint32_t nonblank = hs_scan_nonblank(hs_scan_load(at));
        if (nonblank)
            return at + hs_first_bit(nonblank);
    }
}

/* Reads the key of an object's next member, and moves to its value. False at the closing brace, which it
 * consumes, and once `state` is not HS_JSON_OK. The cursor must be just inside the opening brace (`first`) or
 * just past a value. */
bool hs_json_member(hs_json *json, bool first, hs_slice *key);

/* Loops over the object that the cursor has just entered. The body must consume each member's value. */
#define HS_JSON_EACH_MEMBER(json, key) \
    for (bool first = true; hs_json_member(json, first, &(key)); first = false)

/* Steps into the object at the cursor. False, with the cursor unmoved, if the value is not an object. */
HS_INLINE bool hs_json_enter(hs_json *json) {
    if (*json->at != '{')
        return false;
    json->at++;
    return true;
}

/* Reads the string at the cursor, and returns its contents with the escapes still in them. `is_name` matters
 * only in lenient mode. */
HS_INLINE hs_slice hs_json_string(hs_json *json, bool is_name) {
    if (HS_UNLIKELY(json->lenient)) {
        hs_slice text;
        *json = hs_json_lenient_string(*json, is_name, &text);
        return text;
    }
    const char *start = json->at + 1, *at = start;
    for (;;) {
        hs_chunk chunk = hs_scan_load(at);
        uint32_t quotes = hs_scan_equal(chunk, '"');
        uint32_t escapes = hs_scan_equal(chunk, '\\') & hs_below_first(quotes);
        if (HS_UNLIKELY(escapes)) {
            at += hs_first_bit(escapes) + 2;
        } else if (quotes) {
            at += hs_first_bit(quotes);
            json->at = at + 1;
            return hs_slice_between(start, at);
        } else {
            at += HS_SCAN_WIDTH;
        }
    }
}

/* Reads a number, or a bare word such as `true`, `nan` or `N/A`. The result is empty where torch left the
 * value out. Anything that JSON does not allow counts as a repair. */
HS_INLINE hs_slice hs_json_word(hs_json *json) {
    const char *start = json->at, *at = start;
    for (;; at += HS_SCAN_WIDTH) {
        hs_chunk chunk = hs_scan_load(at);
        uint32_t stops = hs_scan_equal(chunk, ',') | hs_scan_equal(chunk, '}') | hs_scan_equal(chunk, '"') |
                         ~hs_scan_nonblank(chunk);
        if (stops) {
            json->at = at + hs_first_bit(stops);
            break;
        }
    }
    hs_slice word = hs_slice_between(start, json->at);
    const char *digits = start + (*start == '-');
    if (HS_UNLIKELY(!hs_json_is_digit(*digits)) && !hs_slice_is(word, "false") &&
        !hs_slice_is(word, "true") && !hs_slice_is(word, "null"))
        json->repairs |= 1u << HS_STAT_INVALID_JSON;
    return word;
}

/* Skips a short array of numbers, plain strings and such arrays, by counting brackets a chunk at a time.
 * False, with the cursor unmoved, for anything else. */
HS_INLINE bool hs_json_skip_simple_array(hs_json *json) {
    enum { MAX_BYTES = 4096, MAX_DEPTH = 32 };
    uint32_t in_string = 0; /* All ones if the chunk begins inside a string. */
    int depth = 0;          /* The opening brackets of earlier chunks, less all closing brackets so far. */
    for (const char *at = json->at; at - json->at < MAX_BYTES && depth < MAX_DEPTH; at += HS_SCAN_WIDTH) {
        if (HS_UNLIKELY(at >= json->end)) {
            /* Stop as short of text. The slow path is stricter, and might reject an array that this function
             * accepts once it is complete; the result would then depend on where the block was cut. */
            json->at = json->end;
            return true;
        }
        hs_chunk chunk = hs_scan_load(at);
        uint32_t inside = hs_between_pairs(hs_scan_equal(chunk, '"')) ^ in_string;
        uint32_t opens = hs_scan_equal(chunk, '[') & ~inside;
        uint32_t closes = hs_scan_equal(chunk, ']') & ~inside;
        /* A closing brace counts even inside a string: after a lost quote, the event's own brace seems to be
         * in a string. */
        uint32_t not_simple =
            (hs_scan_equal(chunk, ':') & ~inside) | hs_scan_equal(chunk, '}') | hs_scan_equal(chunk, '\\');
        for (closes &= hs_below_first(not_simple); closes; closes &= closes - 1) {
            depth--;
            if (depth + __builtin_popcount(opens & hs_below_first(closes)) == 0) {
                json->at = at + hs_first_bit(closes) + 1;
                return true;
            }
        }
        if (not_simple)
            return false;
        depth += __builtin_popcount(opens);
        in_string = 0u - (inside >> 31);
    }
    return false;
}

/* Skips any value and returns its text; for a string, without the quotes. */
HS_INLINE hs_slice hs_json_value(hs_json *json) {
    const char *start = json->at;
    if (*start == '"')
        return hs_json_string(json, false);
    if (*start != '[' && *start != '{')
        return hs_json_word(json);
    if (*start == '{' || json->lenient || !hs_json_skip_simple_array(json))
        *json = hs_json_skip_nested(*json);
    return hs_slice_between(start, json->at);
}

/* If the next eight bytes are all digits, converts them within one 64-bit word, by combining neighbours into
 * numbers of two, four and then eight digits. */
HS_INLINE bool hs_eight_digits(const char *at, uint64_t *value) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word ^= UINT64_C(0x3030303030303030);
    if ((word | (word + UINT64_C(0x7676767676767676))) & UINT64_C(0x8080808080808080))
        return false;
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
    *value = (word * 10000 + (word >> 32)) & UINT32_MAX;
    return true;
}

/* Reads any value, and returns it as a number times 10^scale, or HS_UNKNOWN. `scale` is 0 or 3. The digits go
 * straight to an integer, since a double would round a 19-digit time to a multiple of 250 ns. The fast path
 * takes integers and, with a scale, exactly three decimals; hs_json_decimal takes the rest. */
HS_INLINE int64_t hs_json_number(hs_json *json, int scale) {
    assert(scale == 0 || scale == 3);
    const char *start = json->at;
    const char *digits = start + (*start == '-');
    const char *at = digits;
    uint64_t value = 0;
    if (scale && hs_eight_digits(at, &value))
        at += 8;
    for (; hs_json_is_digit(*at); at++)
        value = value * 10 + (uint64_t)(*at - '0');
    /* Below 4e15, the value times 1000 cannot overflow. */
    bool fits = at > digits && (at - digits < 16 || (at - digits == 16 && *digits < '4'));
    if (scale && *at == '.' && hs_json_is_digit(at[1]) && hs_json_is_digit(at[2]) &&
        hs_json_is_digit(at[3])) {
        value = value * 1000 + (uint64_t)((at[1] - '0') * 100 + (at[2] - '0') * 10 + (at[3] - '0'));
        at += 4;
    } else if (scale) {
        value *= 1000;
    }
    if (HS_LIKELY(fits && (*at == ',' || (unsigned char)*at <= ' ' || *at == '}'))) {
        json->at = at;
        return digits == start ? (int64_t)value : -(int64_t)value;
    }
    return hs_json_decimal(hs_json_value(json), scale);
}
