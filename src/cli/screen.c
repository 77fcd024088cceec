#include "cli/screen.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void take(hs_screen *screen) {
    if ((screen->has_keys = tcgetattr(STDIN_FILENO, &screen->before) == 0)) {
        struct termios raw = screen->before;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    fputs("\033[?1049h\033[?25l\033[?7l", stdout); /* The other screen, with no cursor and no wrapping. */
}

static void give_back(const hs_screen *screen) {
    fputs("\033[?7h\033[?25h\033[?1049l", stdout);
    fflush(stdout);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->before);
}

hs_status hs_screen_open(hs_screen *screen, hs_error *err) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < HS_COUNT(numbers); i++)
        sigaddset(&handled, numbers[i]);
    if ((screen->signals = signalfd(-1, &handled, SFD_CLOEXEC)) < 0)
        return hs_fail_os(err, "cannot listen for signals");
    pthread_sigmask(SIG_BLOCK, &handled, &screen->mask_before);
    take(screen);
    return HS_OK;
}

int hs_screen_rows(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : 24;
}

/* Styles take no room. A line that is too long ends with an ellipsis. */
static void add_clipped(hs_text *frame, hs_slice line, int columns) {
    const char *start = line.at, *last_column = NULL;
    for (int column = 1; line.len; column++) {
        while (line.len && *line.at == '\033') {
            size_t len = (size_t)hs_min((int64_t)strcspn(line.at, "m") + 1, (int64_t)line.len);
            line = (hs_slice){line.at + len, line.len - len};
        }
        if (line.len && column > columns && last_column) {
            hs_text_append(frame, hs_slice_between(start, last_column));
            hs_text_add(frame, "…\033[0m");
            return;
        }
        last_column = line.at;
        if (line.len)
            hs_utf8_next(&line);
    }
    hs_text_append(frame, hs_slice_between(start, line.at));
}

void hs_screen_draw(const hs_text *lines, int columns, const char *footer) {
    hs_text frame = {0};
    const char *line = hs_text_string(lines);
    for (int row = 1, rows = hs_screen_rows(); row <= rows; row++) {
        line = row == rows ? footer : line;
        const char *end = strchrnul(line, '\n');
        hs_text_printf(&frame, "\033[%dH\033[K", row);
        add_clipped(&frame, hs_slice_between(line, end), columns);
        line = *end ? end + 1 : end;
    }
    fputs(hs_text_string(&frame), stdout);
    fflush(stdout);
    hs_text_free(&frame);
}

int hs_screen_wait(hs_screen *screen, int64_t ns) {
    struct pollfd sources[] = {{screen->signals, POLLIN}, {screen->has_keys ? STDIN_FILENO : -1, POLLIN}};
    struct signalfd_siginfo info;
    unsigned char key;
    if (poll(sources, HS_COUNT(sources), (int)((hs_max(0, ns) + HS_MS - 1) / HS_MS)) <= 0)
        return HS_KEY_NONE;
    if (!sources[0].revents)
        return read(STDIN_FILENO, &key, 1) == 1 ? key : HS_KEY_QUIT;
    if (read(screen->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGWINCH)
        return HS_KEY_NONE;
    if (info.ssi_signo != SIGTSTP)
        return HS_KEY_QUIT;
    give_back(screen);
    raise(SIGSTOP);
    take(screen);
    return HS_KEY_NONE;
}

void hs_screen_close(hs_screen *screen) {
    give_back(screen);
    close(screen->signals);
    pthread_sigmask(SIG_SETMASK, &screen->mask_before, NULL);
}
