/* screen.h: the full-screen terminal of `hotstep watch`. The terminal is restored to its earlier state on
 * closing, which Ctrl-C and SIGTERM lead to, and for as long as Ctrl-Z keeps the process stopped. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <signal.h>
#include <termios.h>

typedef struct {
    struct termios termios_before;
    sigset_t mask_before;
    int signal_fd;
    bool has_keyboard; /* Standard input is a terminal. */
} hs_screen;

enum { HS_KEY_NONE = 0, HS_KEY_QUIT = 'q' };

/* Switches to the alternate screen, turns off echo and line buffering, and blocks the signals that
 * hs_screen_wait handles. After a failure there is nothing to close. */
hs_status hs_screen_open(hs_screen *screen, hs_error *err);
/* Returns the terminal's height, or 24 if that is unknown. */
int hs_screen_rows(void);
/* Draws as many of the lines as fit, each cut to `columns`, and `footer` in the last row. */
void hs_screen_draw(const hs_text *lines, int columns, const char *footer);
/* Waits up to `timeout_ns` for a key, and returns it. A signal to terminate, or the end of input, gives
 * HS_KEY_QUIT. A timeout, a resize or a return from Ctrl-Z gives HS_KEY_NONE; the caller then redraws. */
int hs_screen_wait(hs_screen *screen, int64_t timeout_ns);
/* Restores the terminal and the signal mask. */
void hs_screen_close(hs_screen *screen);
