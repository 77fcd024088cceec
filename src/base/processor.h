/* processor.h: which of the vector paths to take. */
#pragma once

#include "base/base.h"

#include <stdlib.h>

#ifdef HS_HAVE_AVX2
/* HOTSTEP_SCANNER=portable overrules the processor. */
static inline bool hs_uses_avx2(void) {
    const char *wanted = getenv("HOTSTEP_SCANNER");
    return !(wanted && strcmp(wanted, "portable") == 0) && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
}
#endif
