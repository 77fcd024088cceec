/* clock.h: the system's clocks, in nanoseconds. */
#pragma once

#include "base/base.h"

#include <time.h>

static inline int64_t hs_clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * HS_SECOND + now.tv_nsec;
}

/* Reads the monotonic clock. */
static inline int64_t hs_now_ns(void) {
    return hs_clock_ns(CLOCK_MONOTONIC);
}
