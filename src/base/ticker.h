/* ticker.h: a background thread that calls one function at intervals, timed by the monotonic clock. The
 * thread blocks all signals. Zero-initialise a ticker before use, and zero it again in a forked child, where
 * the thread does not exist. */
#pragma once

#include "base/base.h"

#include <pthread.h>

/* Does the periodic work, and returns the nanoseconds to wait until the next call. */
typedef int64_t hs_tick(void *context);

typedef struct {
    hs_tick *tick;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock; /* Guards `stopping`. */
    pthread_cond_t wake;
    bool stopping;
    bool running; /* Read and written only by the thread that starts and stops the ticker. */
} hs_ticker;

/* Starts the thread, which calls `tick` at once. False if the thread cannot be created. */
bool hs_ticker_start(hs_ticker *ticker, hs_tick *tick, void *context);
/* Ends the thread, waiting for a call of `tick` that is under way. Accepts a ticker that is not running. */
void hs_ticker_stop(hs_ticker *ticker);
