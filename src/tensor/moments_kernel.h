/* moments_kernel.h: computes the moments of one block of contiguous values, with vector instructions. */
#pragma once

#include "tensor/moments.h"

typedef enum { HS_DTYPE_FLOAT32, HS_DTYPE_FLOAT64, HS_DTYPE_FLOAT16, HS_DTYPE_BFLOAT16, HS_DTYPES } hs_dtype;

enum { HS_MAX_BLOCK_VALUES = 65536 };

/* Returns the moments of `len` values; `len` is from 1 to HS_MAX_BLOCK_VALUES. */
typedef hs_moments hs_moments_kernel(const void *values, hs_dtype dtype, size_t len);

/* Returns the fastest kernel that this processor supports and HOTSTEP_SCANNER allows. */
hs_moments_kernel *hs_moments_best_kernel(void);

/* Reads the one value at `data`, as a double. */
double hs_value_at(const void *data, hs_dtype dtype);

static inline size_t hs_dtype_bytes(hs_dtype dtype) {
    switch (dtype) {
    case HS_DTYPE_FLOAT64: return 8;
    case HS_DTYPE_FLOAT32: return 4;
    default: return 2;
    }
}
