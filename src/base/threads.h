/* threads.h: starts the engine's threads. They block all signals, so that signals reach the program's own
 * threads. */
#pragma once

#include "base/base.h"

#include <pthread.h>

enum { HS_MAX_THREADS = 16 };

/* Starts a thread that calls `work(context)`; the caller joins it. False if it cannot be created. */
bool hs_start_thread(pthread_t *thread, void *(*work)(void *), void *context);

/* Calls `work(context)` on up to `count` threads, always including the caller's, and waits for all of them.
 * Fewer threads run if some cannot be created, so one call of `work` must be able to finish the job alone. */
void hs_run_threads(unsigned count, void *(*work)(void *), void *context);
