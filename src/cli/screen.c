#include "cli/screen.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { DEFAULT_ROWS = 24 };

static void enter_full_screen(hs_screen *screen) {
    screen->has_keyboard = tcgetattr(STDIN_FILENO, &screen->termios_before) == 0;
    if (screen->has_keyboard) {
        struct termios raw = screen->termios_before;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    fputs("\033[?1049h\033[?25l\033[?7l", stdout); /* Alternate screen on, cursor off, wrapping off. */
}

static void leave_full_screen(const hs_screen *screen) {
    fputs("\033[?7h\033[?25h\033[?1049l", stdout);
    fflush(stdout);
    if (screen->has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->termios_before);
}

hs_status hs_screen_open(hs_screen *screen, hs_error *err) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < HS_COUNT(signals); i++)
        sigaddset(&handled, signals[i]);
    screen->signal_fd = signalfd(-1, &handled, SFD_CLOEXEC);
    if (screen->signal_fd < 0)
        return hs_fail_os(err, "cannot listen for signals");
    pthread_sigmask(SIG_BLOCK, &handled, &screen->mask_before);
    enter_full_screen(screen);
    return HS_OK;
}

int hs_screen_rows(void) {
    struct winsize size;
    bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row;
    return is_known ? size.ws_row : DEFAULT_ROWS;
}

/* Removes any style sequences, ESC [ ... m, from the front of `line`. */
static void skip_styles(hs_slice *line) {
    while (line->len && line->at[0] == '\033') {
        size_t len = (size_t)hs_min((int64_t)strcspn(line->at, "m") + 1, (int64_t)line->len);
        line->at += len;
        line->len -= len;
    }
}

/* Appends `line`; if it has more than `columns` characters, an ellipsis takes the last column. */
static void append_clipped(hs_text *frame, hs_slice line, int columns) {
    const char *start = line.at, *previous_char = NULL;
    for (int column = 1; line.len; column++) {
        skip_styles(&line);
        if (!line.len)
            break;
        if (column > columns && previous_char) {
            hs_text_append(frame, hs_slice_between(start, previous_char));
            hs_text_add(frame, "…\033[0m");
            return;
        }
        previous_char = line.at;
        hs_utf8_next(&line);
    }
    hs_text_append(frame, hs_slice_between(start, line.at));
}

void hs_screen_draw(const hs_text *lines, int columns, const char *footer) {
    hs_text frame = {0};
    const char *line = hs_text_string(lines);
    int rows = hs_screen_rows();
    for (int row = 1; row <= rows; row++) {
        if (row == rows)
            line = footer;
        const char *end = strchrnul(line, '\n');
        hs_text_printf(&frame, "\033[%dH\033[K", row); /* Go to the row, and erase it. */
        append_clipped(&frame, hs_slice_between(line, end), columns);
        line = *end ? end + 1 : end;
    }
    fputs(hs_text_string(&frame), stdout);
    fflush(stdout);
    hs_text_free(&frame);
}

static int read_key(void) {
    unsigned char key;
    return read(STDIN_FILENO, &key, 1) == 1 ? key : HS_KEY_QUIT;
}

static int handle_signal(hs_screen *screen) {
    struct signalfd_siginfo info;
    if (read(screen->signal_fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGWINCH)
        return HS_KEY_NONE;
    if (info.ssi_signo != SIGTSTP)
        return HS_KEY_QUIT;
    leave_full_screen(screen);
    raise(SIGSTOP); /* Returns when the shell continues this process. */
    enter_full_screen(screen);
    return HS_KEY_NONE;
}

int hs_screen_wait(hs_screen *screen, int64_t timeout_ns) {
    enum { SIGNALS, KEYBOARD };
    struct pollfd sources[] = {
        [SIGNALS] = {screen->signal_fd, POLLIN},
        [KEYBOARD] = {screen->has_keyboard ? STDIN_FILENO : -1, POLLIN},
    };
    int timeout_ms = (int)((hs_max(0, timeout_ns) + HS_MS - 1) / HS_MS);
    if (poll(sources, HS_COUNT(sources), timeout_ms) <= 0)
        return HS_KEY_NONE;
    return sources[SIGNALS].revents ? handle_signal(screen) : read_key();
}

void hs_screen_close(hs_screen *screen) {
    leave_full_screen(screen);
    close(screen->signal_fd);
    pthread_sigmask(SIG_SETMASK, &screen->mask_before, NULL);
}
