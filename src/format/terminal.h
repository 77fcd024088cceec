/* terminal.h: text for people. Whatever came from the input goes through hs_put_safe, so that it stays text.
 */
#pragma once

#include "base/text.h"

typedef struct {
    hs_text *out;
    bool colour;
    int width; /* 0 when not on a terminal: then nothing is wrapped. */
} hs_terminal;

typedef enum { HS_PLAIN, HS_BOLD, HS_DIM, HS_RED, HS_YELLOW, HS_BLUE, HS_CYAN, HS_GREEN } hs_style;

/* The terminal behind `fd`, if it is one. NO_COLOR holds. */
hs_terminal hs_terminal_at(int fd, hs_text *out);
void hs_put_style(const hs_terminal *t, hs_style style);
/* Writes at most `room` characters, and then ends with an ellipsis; 0 is no limit. Control characters come
 * out as escapes. Returns how many it wrote. */
int hs_put_safe(const hs_terminal *t, const char *text, int room);
int hs_safe_width(const char *text);
/* A word as a shell needs it, so that the command can be pasted. */
void hs_put_shell_word(const hs_terminal *t, const char *word);
/* Likewise, and so that it is not taken for an option. */
void hs_put_shell_path(const hs_terminal *t, const char *path);
/* Safe text in lines that fit, for a cursor that is `column` in. Later lines are indented by `indent`. */
void hs_put_wrapped(const hs_terminal *t, const char *text, int column, int indent);
/* Wraps the text, ends it with an empty line, and frees it. An empty one gives nothing. */
void hs_put_paragraph(const hs_terminal *t, hs_text *text, hs_style style);
/* One character for each value, as high as its share of `top`. */
void hs_put_sparkline(const hs_terminal *t, const int64_t *values, size_t len, size_t stride, int64_t top);
/* A bar `cells` wide, filled to `share`. */
void hs_put_bar(const hs_terminal *t, double share, int cells);
