/* ticker.h: a background thread that does one thing now and then. It takes no signals. Zero-initialise one to
 * start, or to forget it in a forked child, which has no such thread. */
#pragma once

#include "base/base.h"

#include <pthread.h>
#include <semaphore.h>

/* Returns how long to wait until the next call. */
typedef int64_t hs_tick(void *context);

typedef struct {
    hs_tick *tick;
    void *context;
    pthread_t thread;
    sem_t stop;
    bool running;
} hs_ticker;

/* The first call comes at once. False if there is no thread to be had. */
bool hs_ticker_start(hs_ticker *ticker, hs_tick *tick, void *context);
/* Waits for a call that is under way. Accepts one that is not running. */
void hs_ticker_stop(hs_ticker *ticker);
