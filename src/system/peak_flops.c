/* peak_flops.c: independent chains of multiply-adds in registers, as wide as the processor has. */
#include "system/peak_flops.h"

#include "base/clock.h"
#include "base/cpu_features.h"
#include "base/threads.h"
#include "system/cgroup.h"

#include <stdatomic.h>

/* Twelve chains cover the latency of two or three units, and fit in sixteen registers. */
enum { CHAINS = 12, ROUNDS = 20000 };
#define DURATION_NS (10 * HS_MS)

/* Defines a function that returns how many operations it did. */
#define DEFINE_LOOP(name, lanes)                                                                \
    static int64_t name(void) {                                                                 \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));             \
        volatile float factor = 0.5F, sink = 0;                                                 \
        vector sums[CHAINS], half = (vector){0} + factor;                                       \
        for (int chain = 0; chain < CHAINS; chain++)                                            \
            sums[chain] = half + (float)chain;                                                  \
        for (int round = 0; round < ROUNDS; round++)                                            \
            _Pragma("GCC unroll 12") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = \
                sums[chain] * half + half;                                                      \
        for (int chain = 1; chain < CHAINS; chain++)                                            \
            sums[0] += sums[chain];                                                             \
        for (int lane = 0; lane < (lanes); lane++)                                              \
            sink += sums[0][lane];                                                              \
        return (int64_t)2 * (lanes) * CHAINS * ROUNDS;                                          \
    }

DEFINE_LOOP(loop_128, 4)
#ifdef HS_HAVE_AVX2
__attribute__((target("avx2,fma"))) DEFINE_LOOP(loop_256, 8) __attribute__((target("avx512f")))
DEFINE_LOOP(loop_512, 16)
#endif

    typedef struct {
    int64_t (*loop)(void);
    _Atomic int64_t flops, threads;
} measurement;

/* The thread's own clock leaves out the time for which other processes had its core. */
static void *measure(void *context) {
    measurement *m = context;
    int64_t start_ns = hs_clock_ns(CLOCK_THREAD_CPUTIME_ID), end_ns = hs_now_ns() + DURATION_NS,
            operations = 0;
    do
        operations += m->loop();
    while (hs_now_ns() < end_ns);
    m->flops += hs_scale(HS_SECOND, hs_share(operations, hs_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns));
    m->threads++;
    return NULL;
}

int64_t hs_measure_peak_flops(void) {
    measurement m = {loop_128};
#ifdef HS_HAVE_AVX2
    if (hs_cpu_use_avx2())
        m.loop = hs_cpu_use_avx512() ? loop_512 : loop_256;
#endif
    hs_run_threads((unsigned)hs_min(hs_usable_cores(), HS_MAX_THREADS), measure, &m);
    return m.flops / m.threads;
}
