#include "base/ticker.h"

#include "base/clock.h"
#include "base/threads.h"

static void *keep_ticking(void *context) {
    hs_ticker *ticker = context;
    for (;;) {
        int64_t wait_ns = ticker->tick(ticker->context), until_ns = hs_clock_ns(CLOCK_REALTIME) + wait_ns;
        if (sem_timedwait(&ticker->stop, &(struct timespec){until_ns / HS_SECOND, until_ns % HS_SECOND}) == 0)
            return NULL;
    }
}

bool hs_ticker_start(hs_ticker *ticker, hs_tick *tick, void *context) {
    *ticker = (hs_ticker){.tick = tick, .context = context};
    return ticker->running =
               sem_init(&ticker->stop, 0, 0) == 0 && hs_start_thread(&ticker->thread, keep_ticking, ticker);
}

void hs_ticker_stop(hs_ticker *ticker) {
    if (!ticker->running)
        return;
    sem_post(&ticker->stop);
    pthread_join(ticker->thread, NULL);
    sem_destroy(&ticker->stop);
    ticker->running = false;
}
