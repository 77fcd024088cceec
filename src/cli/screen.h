/* screen.h: the whole terminal, for as long as a dashboard is on it. It is given back as it was, also on
 * Ctrl-C, Ctrl-Z and SIGTERM. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <signal.h>
#include <termios.h>

typedef struct {
    struct termios before;
    sigset_t mask_before;
    int signals;
    bool has_keys;
} hs_screen;

enum { HS_KEY_NONE = 0, HS_KEY_QUIT = 'q' };

hs_status hs_screen_open(hs_screen *screen, hs_error *err);
int hs_screen_rows(void);
/* Shows as many of the lines as fit, and `footer` in the last row. */
void hs_screen_draw(const hs_text *lines, int columns, const char *footer);
/* Returns early for a key, or when the screen needs drawing again. A signal to end is HS_KEY_QUIT. */
int hs_screen_wait(hs_screen *screen, int64_t ns);
void hs_screen_close(hs_screen *screen);
