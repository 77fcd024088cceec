/* stats.h: measures strided tensors in main memory, on several threads. The result does not depend on the
 * number of threads. */
#pragma once

#include "tensor/moments_kernel.h"

enum { HS_MAX_TENSOR_DIMS = 64 };

/* A view of a tensor; all pointers are borrowed. */
typedef struct {
    const void *data;
    hs_dtype dtype;
    int dimensions;
    const int64_t *sizes, *strides; /* Strides count elements, and are not negative. */
    int64_t unstored_zeros;         /* The implicit zeros of a sparse tensor. */
} hs_tensor;

/* Runs `work` on several threads, with the contract of hs_run_threads. */
typedef void hs_thread_runner(unsigned count, void *(*work)(void *), void *context);

/* Sets `out[i]` to the moments of `tensors[i]`, using up to `threads` threads. False if out of memory. */
HS_MUST_USE bool hs_tensors_measure(const hs_tensor *tensors, size_t count, hs_thread_runner *run_threads,
                                    unsigned threads, hs_moments *out);
