/* cpu_features.h: chooses at run time between portable, AVX2 and AVX-512 code. The environment variable
 * HOTSTEP_SCANNER caps the choice at "portable" or "avx2". */
#pragma once

#include "base/base.h"

#include <stdlib.h>

#ifdef HS_HAVE_AVX2
static inline bool hs_cpu_is_capped_at(const char *level) {
    const char *cap = getenv("HOTSTEP_SCANNER");
    return cap && strcmp(cap, level) == 0;
}

/* Whether AVX2 code may run, including the other extensions that it is compiled with. */
static inline bool hs_cpu_use_avx2(void) {
    return !hs_cpu_is_capped_at("portable") && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
}

static inline bool hs_cpu_use_avx512(void) {
    return hs_cpu_use_avx2() && !hs_cpu_is_capped_at("avx2") && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif
