/* JSON's punctuation, indentation, string escapes and numbers. */
#include "format/json_writer.h"

#include <math.h>

static void new_line(hs_json_writer *w) {
    hs_text_add(w->out, "\n");
    hs_text_repeat(w->out, "  ", w->depth);
}

static bool is_plain_ascii(char c) {
    return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

/* Also escapes DEL and the C1 controls, which JSON allows, because the output may be shown on a terminal. */
static void add_string(hs_text *out, const char *text) {
    hs_text_add(out, "\"");
    for (hs_slice rest = hs_slice_of(text); rest.len;) {
        size_t plain_len = 0;
        while (is_plain_ascii(rest.at[plain_len]))
            plain_len++;
        hs_text_append(out, (hs_slice){rest.at, plain_len});
        rest = (hs_slice){rest.at + plain_len, rest.len - plain_len};
        if (!rest.len)
            break;
        uint32_t point = hs_utf8_next(&rest);
        if (point == '"' || point == '\\')
            hs_text_add(out, "\\");
        if (point < ' ' || (point >= 0x7f && point < 0xa0))
            hs_text_printf(out, "\\u%04x", point);
        else
            hs_text_code_point(out, point == HS_NONE ? HS_REPLACEMENT : point);
    }
    hs_text_add(out, "\"");
}

/* Writes what precedes a value: the comma, the line break and the key. */
static void begin_value(hs_json_writer *w, const char *key) {
    if (w->has_value)
        hs_text_add(w->out, w->flat_from ? ", " : ",");
    if (w->depth && !w->flat_from)
        new_line(w);
    if (key) {
        add_string(w->out, key);
        hs_text_add(w->out, ": ");
    }
    w->has_value = true;
}

void hs_json_write_open(hs_json_writer *w, const char *key, char bracket, bool flat) {
    assert(bracket == '{' || bracket == '[');
    begin_value(w, key);
    hs_text_append(w->out, (hs_slice){&bracket, 1});
    w->depth++;
    w->has_value = false;
    if (flat && !w->flat_from)
        w->flat_from = w->depth;
}

bool hs_json_write_open_if(hs_json_writer *w, const char *key, bool exists) {
    if (exists)
        hs_json_write_open(w, key, '{', true);
    else
        hs_json_write_raw(w, key, "null");
    return exists;
}

void hs_json_write_close(hs_json_writer *w, char bracket) {
    assert(bracket == '}' || bracket == ']');
    assert(w->depth > 0);
    w->depth--;
    if (w->has_value && !w->flat_from)
        new_line(w);
    if (w->flat_from > w->depth)
        w->flat_from = 0;
    hs_text_append(w->out, (hs_slice){&bracket, 1});
    w->has_value = true;
    if (!w->depth)
        hs_text_add(w->out, "\n");
}

void hs_json_write_raw(hs_json_writer *w, const char *key, const char *json) {
    begin_value(w, key);
    hs_text_add(w->out, json);
}

void hs_json_write_string(hs_json_writer *w, const char *key, const char *text) {
    begin_value(w, key);
    if (text)
        add_string(w->out, text);
    else
        hs_text_add(w->out, "null");
}

void hs_json_write_bool(hs_json_writer *w, const char *key, bool flag) {
    hs_json_write_raw(w, key, flag ? "true" : "false");
}

void hs_json_write_strings(hs_json_writer *w, const char *key, const char *const *texts, size_t len) {
    hs_json_write_open(w, key, '[', false);
    for (size_t i = 0; i < len; i++)
        hs_json_write_string(w, NULL, texts[i]);
    hs_json_write_close(w, ']');
}

void hs_json_write_ratio(hs_json_writer *w, const char *key, hs_ratio ratio) {
    hs_json_write_real(w, key, ratio.value);
    if (isnan(ratio.low)) {
        hs_json_write_raw(w, "interval", "null");
        return;
    }
    hs_json_write_open(w, "interval", '[', true);
    hs_json_write_real(w, NULL, ratio.low);
    hs_json_write_real(w, NULL, ratio.high);
    hs_json_write_close(w, ']');
}

/* Appends units / 10^decimals, with no trailing zeros. The digits are produced from right to left. */
static void add_fixed(hs_text *out, int64_t units, int decimals) {
    assert(decimals >= 0 && decimals < 20);
    char text[32], *end = text + sizeof text, *at = end;
    uint64_t magnitude = units < 0 ? -(uint64_t)units : (uint64_t)units;
    for (; decimals && magnitude % 10 == 0; decimals--)
        magnitude /= 10;
    for (; magnitude || decimals >= 0; magnitude /= 10) {
        *--at = (char)('0' + magnitude % 10);
        decimals--;
        if (decimals == 0)
            *--at = '.';
    }
    if (units < 0)
        *--at = '-';
    hs_text_append(out, hs_slice_between(at, end));
}

void hs_format_microseconds(hs_text *out, int64_t ns) {
    add_fixed(out, ns, 3);
}

void hs_json_write_integer(hs_json_writer *w, const char *key, int64_t number) {
    begin_value(w, key);
    if (number == HS_UNKNOWN)
        hs_text_add(w->out, "null");
    else
        add_fixed(w->out, number, 0);
}

void hs_json_write_microseconds(hs_json_writer *w, const char *key, int64_t ns) {
    begin_value(w, key);
    if (ns == HS_UNKNOWN)
        hs_text_add(w->out, "null");
    else
        hs_format_microseconds(w->out, ns);
}

void hs_json_write_real(hs_json_writer *w, const char *key, double number) {
    begin_value(w, key);
    if (!isfinite(number))
        hs_text_add(w->out, "null");
    else if (fabs(number) < 1e12)
        add_fixed(w->out, llround(number * 1e6), 6);
    else /* Its millionths could overflow 64 bits. With no decimal point, printf ignores the locale. */
        hs_text_printf(w->out, "%.0f", number);
}

void hs_json_write_significant(hs_json_writer *w, const char *key, double number) {
    if (!isfinite(number) || number == round(number)) {
        hs_json_write_real(w, key, number);
        return;
    }
    int exponent = (int)floor(log10(fabs(number)));
    begin_value(w, key);
    add_fixed(w->out, llroundl(number * powl(10, 8 - exponent)), 8);
    if (exponent)
        hs_text_printf(w->out, "e%d", exponent);
}
