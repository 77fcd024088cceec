/* threads.h: the engine's threads, none of which takes a signal. */
#pragma once

#include "base/base.h"

#include <pthread.h>

enum { HS_MAX_THREADS = 16 };

bool hs_start_thread(pthread_t *thread, void *(*work)(void *), void *context);

/* Calls `work(context)` on up to `count` threads, the caller's among them, and waits for all. A thread that
 * cannot start is done without, so `work` must be able to finish alone. */
void hs_run_threads(unsigned count, void *(*work)(void *), void *context);
