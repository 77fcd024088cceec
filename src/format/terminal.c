/* Escaping, wrapping, ANSI styles and block graphics. */
#include "format/terminal.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

hs_terminal hs_terminal_at(int fd, hs_text *out) {
    if (!isatty(fd))
        return (hs_terminal){.out = out};
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");
    bool is_dumb = term && strcmp(term, "dumb") == 0;
    struct winsize size;
    bool has_size = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col;
    return (hs_terminal){
        .out = out,
        .colour = !(no_colour && *no_colour) && !is_dumb,
        .width = has_size ? size.ws_col : 80,
    };
}

void hs_put_style(const hs_terminal *t, hs_style style) {
    static const char *const codes[] = {"0", "0;1", "0;2", "0;1;31", "0;1;33", "0;34", "0;1;36", "0;1;32"};
    assert((size_t)style < HS_COUNT(codes));
    if (t->colour)
        hs_text_printf(t->out, "\033[%sm", codes[style]);
}

/* C0 and C1 controls, Unicode's line and paragraph separators, and its bidirectional controls. */
static bool is_unsafe(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

void hs_add_safe_character(hs_text *out, uint32_t point) {
    if (is_unsafe(point))
        hs_text_printf(out, point < 0x100 ? "\\x%02x" : "\\u%04x", point);
    else
        hs_text_code_point(out, point == HS_NONE ? HS_REPLACEMENT : point);
}

/* A tab is printed as one space, and any other unsafe character as \xNN or \uNNNN. */
static int width_of(uint32_t point) {
    if (point == '\t' || !is_unsafe(point))
        return 1;
    return point < 0x100 ? 4 : 6;
}

static int slice_width(hs_slice text) {
    int width = 0;
    while (text.len)
        width += width_of(hs_utf8_next(&text));
    return width;
}

int hs_safe_width(const char *text) {
    return slice_width(hs_slice_of(text));
}

static int put_slice(const hs_terminal *t, hs_slice text, int max_width) {
    bool shorten = max_width && slice_width(text) > max_width;
    int written = 0;
    while (text.len) {
        uint32_t point = hs_utf8_next(&text);
        if (shorten && written + width_of(point) >= max_width) {
            hs_text_add(t->out, "…");
            return written + 1;
        }
        hs_add_safe_character(t->out, point == '\t' ? ' ' : point);
        written += width_of(point);
    }
    return written;
}

int hs_put_safe(const hs_terminal *t, const char *text, int max_width) {
    return put_slice(t, hs_slice_of(text), max_width);
}

void hs_put_shell_word(const hs_terminal *t, const char *word) {
    hs_text quoted = {0};
    bool plain = *word != '\0'; /* Needs no quotes. */
    for (const char *at = word; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("/._-+=@:,", *at);
        hs_text_append(&quoted, *at == '\'' ? hs_slice_of("'\\''") : (hs_slice){at, 1});
    }
    hs_text_add(t->out, plain ? "" : "'");
    hs_put_safe(t, hs_text_string(&quoted), 0);
    hs_text_add(t->out, plain ? "" : "'");
    hs_text_free(&quoted);
}

void hs_put_shell_path(const hs_terminal *t, const char *path) {
    hs_text_add(t->out, *path == '-' ? "./" : "");
    hs_put_shell_word(t, path);
}

void hs_put_wrapped(const hs_terminal *t, const char *text, int column, int indent) {
    for (bool first = true; *text; first = false) {
        hs_slice word = {text, strcspn(text, " ")};
        if (!first && t->width && column + 1 + slice_width(word) > t->width) {
            hs_text_add(t->out, "\n");
            hs_text_repeat(t->out, " ", indent);
            column = indent;
        } else if (!first) {
            hs_text_add(t->out, " ");
            column++;
        }
        column += put_slice(t, word, 0);
        text += word.len;
        if (*text == ' ')
            text++;
    }
    hs_text_add(t->out, "\n");
}

void hs_put_paragraph(const hs_terminal *t, hs_text *text, hs_style style) {
    t->out->failed |= text->failed;
    if (text->len) {
        hs_put_style(t, style);
        hs_put_wrapped(t, text->at, 0, 0);
        hs_put_style(t, HS_PLAIN);
        hs_text_add(t->out, "\n");
    }
    hs_text_free(text);
}

void hs_put_sparkline(const hs_terminal *t, const int64_t *values, size_t len, size_t stride, int64_t max) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    assert(stride > 0);
    hs_put_style(t, HS_BLUE);
    for (size_t i = 0; i < len; i += stride) {
        double share = hs_share(hs_min(values[i], max), max);
        hs_text_add(t->out, blocks[hs_max(0, hs_scale(7, share))]);
    }
    hs_put_style(t, HS_PLAIN);
}

void hs_put_bar(const hs_terminal *t, double share, int cells) {
    static const char *const parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int eighths = (int)lround(fmin(fmax(share, 0), 1) * cells * 8);
    hs_put_style(t, HS_BLUE);
    hs_text_repeat(t->out, "█", eighths / 8);
    hs_text_add(t->out, parts[eighths % 8]);
    hs_put_style(t, HS_PLAIN);
    hs_text_repeat(t->out, " ", cells - (eighths + 7) / 8);
}
