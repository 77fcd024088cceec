/* terminal.h: formats text for people: colour, wrapping, bars and sparklines.
 *
 * Any text that came from a trace or a script must go through hs_put_safe, or a function built on it, which
 * escapes control characters so that they cannot act on the terminal. Widths count code points. */
#pragma once

#include "base/text.h"

/* A buffer for output, with what is known of where it will be shown. Nothing here writes to a file. */
typedef struct {
    hs_text *out;
    bool colour;
    int width; /* 0 when the output is not a terminal; lines are then not wrapped. */
} hs_terminal;

typedef enum { HS_PLAIN, HS_BOLD, HS_DIM, HS_RED, HS_YELLOW, HS_BLUE, HS_CYAN, HS_GREEN } hs_style;

/* Detects the width and colour support of `fd`. NO_COLOR and TERM=dumb turn colour off. */
hs_terminal hs_terminal_at(int fd, hs_text *out);
/* Replaces the current style. Does nothing without colour. */
void hs_put_style(const hs_terminal *t, hs_style style);
/* Prints `text` with control characters escaped. Text wider than `max_width` is cut to that width, ending in
 * an ellipsis; 0 means no limit. Returns the width printed. */
int hs_put_safe(const hs_terminal *t, const char *text, int max_width);
/* The width that hs_put_safe would print with no limit. */
int hs_safe_width(const char *text);
/* Appends a result of hs_utf8_next, or its escape if it is a control character. */
void hs_add_safe_character(hs_text *out, uint32_t point);
/* Prints one argument of a command, quoted if a shell needs that, so that the command can be pasted. */
void hs_put_shell_word(const hs_terminal *t, const char *word);
/* Like hs_put_shell_word, but puts "./" before a path that would be taken for an option. */
void hs_put_shell_path(const hs_terminal *t, const char *path);
/* Prints escaped text, wrapped at spaces, and ends the line. `column` is where the cursor is now, and
 * `indent` is where continuation lines start. */
void hs_put_wrapped(const hs_terminal *t, const char *text, int column, int indent);
/* Prints `text` wrapped and followed by a blank line, or nothing if it is empty. Frees `text`. */
void hs_put_paragraph(const hs_terminal *t, hs_text *text, hs_style style);
/* Prints one block character for every `stride`-th value. Values of `max` or more get the full height. */
void hs_put_sparkline(const hs_terminal *t, const int64_t *values, size_t len, size_t stride, int64_t max);
/* Prints a horizontal bar that is `cells` characters wide and filled to `share`, from 0 to 1. */
void hs_put_bar(const hs_terminal *t, double share, int cells);
