#include "cli/progress.h"

#include "base/clock.h"
#include "base/units.h"
#include "format/terminal.h"

#include <stdio.h>
#include <unistd.h>

#define FIRST_DRAW_DELAY_NS (300 * HS_MS)
#define REDRAW_INTERVAL_NS (100 * HS_MS)
enum { MAX_BAR_COLUMNS = 30, TEXT_COLUMNS = 30 };

static void draw(const hs_progress_bar *bar) {
    hs_text line = {0};
    hs_terminal terminal = hs_terminal_at(STDERR_FILENO, &line);
    hs_text_add(&line, "\rreading ");
    if (bar->total_bytes) {
        double share = hs_share((int64_t)bar->done_bytes, (int64_t)bar->total_bytes);
        int bar_columns = (int)hs_max(0, hs_min(MAX_BAR_COLUMNS, terminal.width - TEXT_COLUMNS));
        hs_put_bar(&terminal, share, bar_columns);
        hs_text_printf(&line, " %s of ", hs_percent(share < 1 ? share : 1).text);
    }
    uint64_t shown_bytes = bar->total_bytes ? bar->total_bytes : bar->done_bytes;
    hs_text_printf(&line, "%s\033[K", hs_size((int64_t)shown_bytes).text);
    fputs(hs_text_string(&line), stderr);
    hs_text_free(&line);
}

static void advance(void *context, uint64_t bytes) {
    hs_progress_bar *bar = context;
    pthread_mutex_lock(&bar->lock);
    bar->done_bytes += bytes;
    if (hs_now_ns() >= bar->next_draw_ns) {
        draw(bar);
        bar->was_drawn = true;
        bar->next_draw_ns = hs_now_ns() + REDRAW_INTERVAL_NS;
    }
    pthread_mutex_unlock(&bar->lock);
}

hs_progress hs_progress_bar_start(hs_progress_bar *bar, uint64_t total_bytes) {
    *bar = (hs_progress_bar){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .total_bytes = total_bytes,
                             .next_draw_ns = hs_now_ns() + FIRST_DRAW_DELAY_NS};
    return isatty(STDERR_FILENO) ? (hs_progress){advance, bar} : (hs_progress){0};
}

void hs_progress_bar_stop(hs_progress_bar *bar) {
    if (bar->was_drawn)
        fputs("\r\033[K", stderr);
    pthread_mutex_destroy(&bar->lock);
}
