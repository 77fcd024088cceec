/* cpu_features.h: which of the vector paths to take. */
#pragma once

#include "base/base.h"

#include <stdlib.h>

#ifdef HS_HAVE_AVX2
/* HOTSTEP_SCANNER names the widest that may be taken. */
static inline bool hs_is_held_to(const char *path) {
    const char *widest = getenv("HOTSTEP_SCANNER");
    return widest && strcmp(widest, path) == 0;
}

static inline bool hs_uses_avx2(void) {
    return !hs_is_held_to("portable") && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
}

static inline bool hs_uses_avx512(void) {
    return hs_uses_avx2() && !hs_is_held_to("avx2") && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif
