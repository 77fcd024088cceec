/* json_cursor.c: the cursor's slow paths: keys that were not predicted, strings with unescaped quotes, nested
 * values, and numbers in any notation. */
#include "import/kineto/json_cursor.h"

static hs_json stopped(hs_json json, hs_json_state why) {
    hs_json_stop(&json, why);
    return json;
}

bool hs_json_member(hs_json *json, bool first, hs_slice *key) {
    if (json->at >= json->end || json->state != HS_JSON_OK) {
        hs_json_stop(json, HS_JSON_SHORT);
        return false;
    }
    size_t commas = 0;
    for (json->at = hs_json_after_blanks(json->at); *json->at == ','; commas++)
        json->at = hs_json_after_blanks(json->at + 1);
    bool closes = *json->at == '}';
    size_t wanted = first || closes ? 0 : 1;
    if (commas > wanted)
        json->repairs |= 1u << HS_STAT_INVALID_JSON;
    if (closes) {
        json->at++;
        return false;
    }
    bool has_key = json->at < json->end && *json->at == '"' && commas >= wanted;
    if (has_key) {
        hs_json strict = {.at = json->at, .end = json->end}; /* Keys are never read leniently. */
        *key = hs_json_string(&strict, false);
        json->at = hs_json_after_blanks(strict.at);
    }
    if (!has_key || *json->at != ':') {
        hs_json_stop(json, HS_JSON_BROKEN);
        return false;
    }
    json->at = hs_json_after_blanks(json->at + 1);
    return true;
}

/* Whether `, "key":` comes next. Any key will do if `key` is NULL. */
static bool member_follows(const char *at, const char *end, const char *key) {
    at = hs_json_after_blanks(at);
    if (*at != ',')
        return false;
    at = hs_json_after_blanks(at + 1);
    const char *close = at < end && *at == '"' ? memchr(at + 1, '"', (size_t)(end - at - 1)) : NULL;
    return close && *hs_json_after_blanks(close + 1) == ':' &&
           (!key || hs_slice_is(hs_slice_between(at + 1, close), key));
}

/* Whether the text at `at` can follow a member's value: another member, or the end of the object. */
static bool value_can_end_before(const char *at, const char *end) {
    const char *next = hs_json_after_blanks(at);
    if (*next != '}')
        return member_follows(at, end, NULL);
    /* A string that holds {"a": "b"} has a brace here too, but a closing quote or more text follows that
     * brace. */
    next = hs_json_after_blanks(next + 1);
    return next >= end || *next == ',' || *next == '}' || *next == ']';
}

/* Whether an odd number of backslashes comes before `quote`. */
static bool is_escaped(const char *start, const char *quote) {
    const char *at = quote;
    while (at > start && at[-1] == '\\')
        at--;
    return (quote - at) % 2 == 1;
}

static const char *next_quote(const char *at, const char *end) {
    return at < end ? memchr(at, '"', (size_t)(end - at)) : NULL;
}

const char *hs_json_embedded_object_end(const hs_json *json) {
    if (json->end - json->at < 3 || memcmp(json->at, "\"{\"", 3) != 0)
        return NULL;
    hs_json inside = hs_json_skip_nested((hs_json){.at = json->at + 1, .end = json->end});
    return inside.state == HS_JSON_OK && inside.at < json->end && *inside.at == '"' ? inside.at : NULL;
}

/* torch always writes "pid" after "name", so a name ends at the last quote that a "pid" member follows. Once
 * there is a candidate, the search stops at "args", which may have a "pid" of its own. NULL if there is no
 * such quote. */
static const char *find_name_end(const char *start, const char *end) {
    static const char args_key[] = "\"args\":";
    const char *args = start < end ? memmem(start, (size_t)(end - start), args_key, strlen(args_key)) : NULL;
    const char *close = NULL;
    for (const char *quote = next_quote(start, end); quote;) {
        if (member_follows(quote + 1, end, "pid"))
            close = quote;
        quote = next_quote(quote + 1, close && args ? args : end);
    }
    return close;
}

/* Returns the first quote after which the enclosing object can continue, or NULL. */
static const char *find_string_end(const char *start, const char *end) {
    const char *quote = next_quote(start, end);
    while (quote && !value_can_end_before(quote + 1, end))
        quote = next_quote(quote + 1, end);
    return quote;
}

/* torch writes some text between quotes without escaping it, so the closing quote has to be guessed. */
hs_json hs_json_lenient_string(hs_json json, bool is_name, hs_slice *text) {
    const char *start = json.at + 1;
    const char *close = hs_json_embedded_object_end(&json);
    if (!close && is_name)
        close = find_name_end(start, json.end);
    if (!close)
        close = find_string_end(start, json.end);
    *text = hs_slice_between(start, close ? close : start);
    if (!close)
        return stopped(json, HS_JSON_BROKEN);
    for (const char *quote = next_quote(start, json.end); quote != close;
         quote = next_quote(quote + 1, json.end))
        if (!is_escaped(start, quote))
            json.repairs |= 1u << HS_STAT_STRAY_QUOTES;
    json.at = close + 1;
    return json;
}

/* In lenient mode, a string inside an array or a nested object ends at the first quote that is followed by `,
 * "`, a colon or a closing bracket. Returns the position after that quote, or `end`. */
static const char *lenient_item_end(const char *start, const char *end) {
    for (const char *quote = next_quote(start, end); quote; quote = next_quote(quote + 1, end)) {
        const char *next = hs_json_after_blanks(quote + 1);
        if (*next == ']' || *next == ':' || *next == '}' ||
            (*next == ',' && *hs_json_after_blanks(next + 1) == '"'))
            return quote + 1;
    }
    return end;
}

hs_json hs_json_skip_nested(hs_json json) {
    char closers[HS_JSON_MAX_DEPTH] = {0}; /* The bracket that each open level needs. */
    size_t depth = 0;
    do {
        json.at = hs_json_after_blanks(json.at);
        if (json.at >= json.end)
            return stopped(json, HS_JSON_SHORT);
        char c = *json.at;
        if (c == '"' && json.lenient) {
            json.at = lenient_item_end(json.at + 1, json.end);
        } else if (c == '"') {
            hs_json_string(&json, false);
            json.at = hs_json_after_blanks(json.at);
            if (!strchr(",:]}", *json.at))
                return stopped(json, HS_JSON_BROKEN);
        } else if (c == '[' || c == '{') {
            if (depth == HS_JSON_MAX_DEPTH)
                return stopped(json, HS_JSON_TOO_DEEP);
            closers[depth] = c == '[' ? ']' : '}';
            depth++;
            json.at++;
        } else {
            /* A wrong bracket, or a key in an array, means that a bracket was lost. */
            bool closes = c == ']' || c == '}';
            if (!depth || (closes && closers[depth - 1] != c) || (c == ':' && closers[depth - 1] != '}'))
                return stopped(json, HS_JSON_BROKEN);
            if (closes)
                depth--;
            json.at++;
        }
    } while (depth);
    return json;
}

/* Reads digits with at most one decimal point, adjusts `*exponent` for the point, and returns where they end.
 * Nineteen significant digits are kept, and the twentieth rounds them. */
static const char *read_mantissa(const char *at, const char *end, uint64_t *mantissa, int64_t *exponent) {
    bool past_point = false, full = false;
    for (; at < end && (hs_json_is_digit(*at) || (*at == '.' && !past_point)); at++) {
        if (*at == '.') {
            past_point = true;
        } else if (*mantissa < UINT64_C(1000000000000000000)) {
            *mantissa = *mantissa * 10 + (uint64_t)(*at - '0');
            if (past_point)
                *exponent -= 1;
        } else {
            if (!full && *at >= '5')
                *mantissa += 1;
            if (!past_point)
                *exponent += 1;
            full = true;
        }
    }
    return at;
}

/* Adds the signed number that follows an 'e' to `*exponent`, and returns where it ends. */
static const char *read_exponent(const char *at, const char *end, int64_t *exponent) {
    enum { MAX_EXPONENT = 1000 };
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+'))
        at++;
    int64_t value = 0;
    for (; at < end && hs_json_is_digit(*at); at++)
        value = hs_min(value * 10 + (*at - '0'), MAX_EXPONENT);
    *exponent += negative ? -value : value;
    return at;
}

int64_t hs_json_decimal(hs_slice text, int scale) {
    const char *at = text.at, *end = at + text.len;
    bool negative = at < end && *at == '-';
    if (negative)
        at++;
    if (at >= end || !hs_json_is_digit(*at))
        return HS_UNKNOWN;
    uint64_t mantissa = 0;
    int64_t exponent = scale;
    at = read_mantissa(at, end, &mantissa, &exponent);
    if (at < end && (*at == 'e' || *at == 'E'))
        at = read_exponent(at + 1, end, &exponent);
    if (at != end)
        return HS_UNKNOWN;
    for (; exponent > 0 && mantissa; exponent--)
        mantissa = mantissa > INT64_MAX / 10 ? INT64_MAX : mantissa * 10;
    for (; exponent < 0 && mantissa; exponent++) {
        bool rounds_up = exponent == -1 && mantissa % 10 >= 5;
        mantissa = mantissa / 10 + rounds_up;
    }
    if (mantissa > INT64_MAX)
        mantissa = INT64_MAX;
    return negative ? -(int64_t)mantissa : (int64_t)mantissa;
}
