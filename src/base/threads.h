/* threads.h: the engine's one way to use several cores. */
#pragma once

#include "base/base.h"

enum { HS_MAX_THREADS = 16 };

/* Calls `work(context)` on up to `count` threads, the caller's among them, and waits for all. A thread that
 * cannot start is done without, so `work` must be able to finish alone. The helpers take no signals. */
void hs_run_threads(unsigned count, void *(*work)(void *), void *context);
