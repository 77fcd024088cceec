/* cpu_calibration.h: a fixed microbenchmark that is timed between steps to measure the core's speed. On a
 * shared machine that speed drifts by tens of percent, as other work comes and goes on the sibling hardware
 * thread. */
#pragma once

#include "base/clock.h"

/* Runs the benchmark and returns its duration, about 15 us. It keeps the core's ALUs busy and touches no
 * memory, so the job's own use of the caches does not affect it. */
__attribute__((noinline, aligned(64))) static int64_t hs_cpu_calibration_ns(void) {
    enum { ROUNDS = 20000 };
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
    int64_t start_ns = hs_now_ns();
    for (uint64_t i = 0; i < ROUNDS; i++) {
        a += i;
        b ^= i;
        c += a;
        d ^= b;
        e += c;
        f ^= d;
        /* NOLINTNEXTLINE(portability-no-assembler): empty; stops the compiler from folding the loop. */
        __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    }
    return hs_now_ns() - start_ns;
}
