#include "base/threads.h"

#include <pthread.h>
#include <signal.h>

void hs_run_threads(unsigned count, void *(*work)(void *), void *context) {
    pthread_t helpers[HS_MAX_THREADS - 1];
    unsigned started = 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started + 1 < count && started < HS_COUNT(helpers) &&
           pthread_create(&helpers[started], NULL, work, context) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    work(context);
    while (started)
        pthread_join(helpers[--started], NULL);
}
