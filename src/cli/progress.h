/* progress.h: a progress bar on standard error while input is read. It appears only on a terminal, and only
 * once the read has taken a while. */
#pragma once

#include "import/kineto/reader.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock; /* Several reading threads report progress. */
    uint64_t done_bytes;
    uint64_t total_bytes; /* 0 if unknown, as for a pipe. */
    int64_t next_draw_ns;
    bool was_drawn;
} hs_progress_bar;

/* Initialises `bar`, and returns the callback for the reader. `bar` must not move until it is stopped. */
hs_progress hs_progress_bar_start(hs_progress_bar *bar, uint64_t total_bytes);
/* Erases the bar. No thread may report progress any more. */
void hs_progress_bar_stop(hs_progress_bar *bar);
