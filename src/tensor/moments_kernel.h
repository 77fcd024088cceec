/* moments_kernel.h: the moments of some thousands of values that lie side by side. */
#pragma once

#include "tensor/stats.h"

enum { HS_BLOCK = 65536 };

/* `len` is from 1 to HS_BLOCK. */
typedef hs_moments hs_block_kernel(const void *values, hs_dtype dtype, size_t len);

/* The fastest that this processor runs. */
hs_block_kernel *hs_best_block_kernel(void);

static inline size_t hs_dtype_bytes(hs_dtype dtype) {
    return dtype == HS_FLOAT64 ? 8 : dtype == HS_FLOAT32 ? 4 : 2;
}
