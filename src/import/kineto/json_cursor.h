/* json_cursor.h: a cursor over JSON as torch writes it, which is not always valid.
 *
 * Nothing here fails on the spot. A function that meets trouble records it in `state` and returns, and the
 * next hs_json_member ends the loop. The text must be padded (hs_json_pad): every scan stops at a quote, so
 * none needs a bounds check, and the cursor's position shows afterwards whether it ran off the end. */
#pragma once

#include "import/kineto/simd_scan.h"
#include "profile/import_stats.h"

enum { HS_JSON_PADDING = 128, HS_JSON_MAX_DEPTH = 512 };

typedef enum {
    HS_JSON_OK,
    HS_JSON_SHORT, /* The text ended first. */
    HS_JSON_BROKEN,
    HS_JSON_TOO_DEEP,
} hs_json_state;

typedef struct {
    const char *at, *end;
    hs_json_state state;
    uint32_t repairs; /* One bit for each hs_notice. */
    bool mending;     /* Quotes and backslashes in strings are not trusted. */
} hs_json;

static inline void hs_json_pad(char *end) {
    memset(end, '"', HS_JSON_PADDING);
}

/* The rare paths, in json.c. They take the cursor by value, so that the hot one can stay in registers. */
hs_json hs_json_skip_slowly(hs_json json);
hs_json hs_json_mend_string(hs_json json, bool is_name, hs_slice *text);
/* If the string at the cursor is a JSON object pasted between quotes as it is: its closing quote. Else NULL.
 */
const char *hs_json_pasted_end(const hs_json *json);
/* The decimal number in `text` times 10^scale, rounded. HS_UNKNOWN if it is no number; it saturates. */
int64_t hs_json_decimal(hs_slice text, int scale);

HS_INLINE void hs_json_stop(hs_json *json, hs_json_state why) {
    if (json->state == HS_JSON_OK)
        json->state = json->at >= json->end ? HS_JSON_SHORT : why;
}

HS_INLINE const char *hs_json_after_blanks(const char *at) {
    for (;; at += HS_SCAN_WIDTH) {
        uint32_t solid = hs_scan_solid(hs_scan_load(at));
        if (solid)
            return at + hs_first_bit(solid);
    }
}

/* Moves to the value of an object's next member. False at the closing brace, which it consumes, and after
 * trouble. The cursor must be just inside the opening brace (`first`) or just past a value. */
bool hs_json_member(hs_json *json, bool first, hs_slice *key);

#define HS_JSON_EACH_MEMBER(json, key) \
    for (bool first = true; hs_json_member(json, first, &(key)); first = false)

/* Steps into the object at the cursor. False, with the cursor unmoved, if the value is no object. */
HS_INLINE bool hs_json_enter(hs_json *json) {
    if (*json->at != '{')
        return false;
    json->at++;
    return true;
}

/* The string at the cursor, with its escapes still in it. */
HS_INLINE hs_slice hs_json_string(hs_json *json, bool is_name) {
    if (HS_UNLIKELY(json->mending)) {
        hs_slice mended;
        *json = hs_json_mend_string(*json, is_name, &mended);
        return mended;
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

/* A number or a word such as `true`, `nan` or `N/A`. It is empty where torch left the value out. */
HS_INLINE hs_slice hs_json_word(hs_json *json) {
    const char *start = json->at, *at = start;
    for (;; at += HS_SCAN_WIDTH) {
        hs_chunk chunk = hs_scan_load(at);
        uint32_t stops = hs_scan_equal(chunk, ',') | hs_scan_equal(chunk, '}') | hs_scan_equal(chunk, '"') |
                         ~hs_scan_solid(chunk);
        if (stops) {
            json->at = at + hs_first_bit(stops);
            break;
        }
    }
    hs_slice word = hs_slice_between(start, json->at);
    bool number = (unsigned)(start[*start == '-'] - '0') <= 9;
    if (HS_UNLIKELY(!number) && !hs_slice_is(word, "false") && !hs_slice_is(word, "true") &&
        !hs_slice_is(word, "null"))
        json->repairs |= 1u << HS_NOTICE_INVALID_JSON;
    return word;
}

/* Skips a short array of numbers, plain strings and such arrays, by counting brackets a chunk at a time.
 * False, with the cursor unmoved, for anything else. */
HS_INLINE bool hs_json_skip_simple_array(hs_json *json) {
    enum { LONGEST = 4096 };
    uint32_t in_string = 0;
    int depth = 0;
    for (const char *at = json->at; at - json->at < LONGEST && depth < 32; at += HS_SCAN_WIDTH) {
        if (HS_UNLIKELY(at >= json->end)) {
            json->at =
                json->end; /* The slow way is stricter, and must not judge what more text would let pass. */
            return true;
        }
        hs_chunk chunk = hs_scan_load(at);
        uint32_t inside = hs_between_pairs(hs_scan_equal(chunk, '"')) ^ in_string;
        uint32_t opens = hs_scan_equal(chunk, '[') & ~inside, closes = hs_scan_equal(chunk, ']') & ~inside;
        /* A brace is odd even in a string: after a lost quote, the event's own end would seem to be in one.
         */
        uint32_t odd =
            (hs_scan_equal(chunk, ':') & ~inside) | hs_scan_equal(chunk, '}') | hs_scan_equal(chunk, '\\');
        for (closes &= hs_below_first(odd); closes; closes &= closes - 1) {
            if (--depth + __builtin_popcount(opens & hs_below_first(closes)) == 0) {
                json->at = at + hs_first_bit(closes) + 1;
                return true;
            }
        }
        if (odd)
            return false;
        depth += __builtin_popcount(opens);
        in_string = 0u - (inside >> 31);
    }
    return false;
}

/* Skips any value and returns its text; a string's comes without the quotes. */
HS_INLINE hs_slice hs_json_value(hs_json *json) {
    const char *start = json->at;
    if (*start == '"')
        return hs_json_string(json, false);
    if (*start != '[' && *start != '{')
        return hs_json_word(json);
    if (*start == '{' || json->mending || !hs_json_skip_simple_array(json))
        *json = hs_json_skip_slowly(*json);
    return hs_slice_between(start, json->at);
}

/* If the next eight bytes are digits, reads them at once, by joining neighbours into pairs, fours and an
 * eight. */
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

/* The value at the cursor times 10^scale, or HS_UNKNOWN. `scale` is 0 or 3. The digits go straight to an
 * integer: a double would move a 19-digit time by 250 ns. */
HS_INLINE int64_t hs_json_number(hs_json *json, int scale) {
    const char *start = json->at, *digits = start + (*start == '-'), *at = digits;
    uint64_t value = 0;
    if (scale && hs_eight_digits(at, &value))
        at += 8;
    for (; (unsigned)(*at - '0') <= 9; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    bool plain = at > digits && (at - digits < 16 || (at - digits == 16 && *digits < '4'));
    if (scale && *at == '.' && (unsigned)(at[1] - '0') <= 9 && (unsigned)(at[2] - '0') <= 9 &&
        (unsigned)(at[3] - '0') <= 9) {
        value = value * 1000 + (uint64_t)((at[1] - '0') * 100 + (at[2] - '0') * 10 + (at[3] - '0'));
        at += 4;
    } else if (scale) {
        value *= 1000;
    }
    if (HS_LIKELY(plain && (*at == ',' || (unsigned char)*at <= ' ' || *at == '}'))) {
        json->at = at;
        return digits == start ? (int64_t)value : -(int64_t)value;
    }
    return hs_json_decimal(hs_json_value(json), scale);
}
