/* cpu_calibration.h: a fixed piece of work, timed between steps. On a shared machine a core's speed drifts by
 * tens of percent, as the neighbours on its other hardware thread come and go, and this drifts with it. */
#pragma once

#include "base/clock.h"

/* Some 15 us. It keeps the core's units full and touches no memory, so the job's own use of the caches does
 * not show in it. */
__attribute__((noinline, aligned(64))) static int64_t hs_yardstick_ns(void) {
    enum { ROUNDS = 20000 };
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
    int64_t start_ns = hs_now_ns();
    for (uint64_t i = 0; i < ROUNDS; i++) {
        a += i, b ^= i, c += a, d ^= b, e += c, f ^= d;
        /* NOLINTNEXTLINE(portability-no-assembler): it is empty, and only keeps the loop as it is. */
        __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    }
    return hs_now_ns() - start_ns;
}
