/* threads.c: a new thread inherits its creator's signal mask, so all signals are blocked around
 * its creation. */
#include "base/threads.h"

#include <signal.h>

bool hs_start_thread(pthread_t *thread, void *(*work)(void *), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, work, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void hs_run_threads(unsigned count, void *(*work)(void *), void *context) {
    pthread_t helpers[HS_MAX_THREADS - 1];
    unsigned started = 0;
    while (started + 1 < count && started < HS_COUNT(helpers) &&
           hs_start_thread(&helpers[started], work, context))
        started++;
    work(context);
    for (unsigned i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
}
