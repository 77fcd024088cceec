/* ticker.c: the ticker's thread. It waits on a condition variable, which can use the monotonic clock with any
 * C library; sem_clockwait needs glibc 2.30. */
#include "base/ticker.h"

#include "base/clock.h"
#include "base/threads.h"

/* Returns false if the ticker is stopped before `wait_ns` have passed. */
static bool wait_for_next_tick(hs_ticker *ticker, int64_t wait_ns) {
    int64_t until_ns = hs_now_ns() + wait_ns;
    struct timespec deadline = {until_ns / HS_SECOND, until_ns % HS_SECOND};
    pthread_mutex_lock(&ticker->lock);
    int error = 0;
    while (!ticker->stopping && !error)
        error = pthread_cond_timedwait(&ticker->wake, &ticker->lock, &deadline);
    bool stopping = ticker->stopping;
    pthread_mutex_unlock(&ticker->lock);
    return !stopping;
}

static void *run(void *context) {
    hs_ticker *ticker = context;
    for (;;) {
        int64_t wait_ns = ticker->tick(ticker->context);
        if (!wait_for_next_tick(ticker, wait_ns))
            return NULL;
    }
}

static bool init_monotonic_cond(pthread_cond_t *cond) {
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes) != 0)
        return false;
    bool ok = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) == 0 &&
              pthread_cond_init(cond, &attributes) == 0;
    pthread_condattr_destroy(&attributes);
    return ok;
}

bool hs_ticker_start(hs_ticker *ticker, hs_tick *tick, void *context) {
    *ticker = (hs_ticker){.tick = tick, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!init_monotonic_cond(&ticker->wake))
        return false;
    ticker->running = hs_start_thread(&ticker->thread, run, ticker);
    if (!ticker->running)
        pthread_cond_destroy(&ticker->wake);
    return ticker->running;
}

void hs_ticker_stop(hs_ticker *ticker) {
    if (!ticker->running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->stopping = true;
    pthread_cond_signal(&ticker->wake);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
    pthread_cond_destroy(&ticker->wake);
    pthread_mutex_destroy(&ticker->lock);
    ticker->running = false;
}
