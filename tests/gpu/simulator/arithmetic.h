/* arithmetic.h: how fast the device multiplies, for cuBLAS and cuDNN. The rates are about what an H100
 * reaches on large matrices, and the kernels' names have the form of those in public traces. */
#pragma once

#include "device.h"

typedef enum { FLOAT32, TF32, FLOAT16, BFLOAT16, FLOAT64, PRECISIONS } precision;

static const struct {
    double flops_per_ns;
    int bytes;
    const char *matrix_kernel, *convolution_kernel;
} precisions[PRECISIONS] = {
    [FLOAT32] =
        {50e3, 4, "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x64_8x5_nt_align1>(Params)",
         "sm80_xmma_fprop_implicit_gemm_f32f32_f32f32_f32_nchwkcrs_nchw_ffma_execute_kernel__5x_cudnn"},
    [TF32] = {350e3, 4, "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32_execute_kernel__5x_cublas",
              "sm90_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc_nhwc_execute_kernel__5x_cudnn"},
    [FLOAT16] = {700e3, 2, "nvjet_hsh_192x192_64x4_2x1_v_bz_coopB_TNN",
                 "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_execute_kernel__5x_cudnn"},
    [BFLOAT16] =
        {700e3, 2, "nvjet_tst_192x192_64x4_2x1_v_bz_coopB_TNN",
         "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc_execute_kernel__5x_cudnn"},
    [FLOAT64] = {30e3, 8,
                 "sm90_xmma_gemm_f64f64_f64f64_f64_tn_n_tilesize128x128x32_execute_kernel__5x_cublas",
                 "void implicit_convolve_dgemm<128, 5, 5, 3, 3, 3, 1, false, false, true>(Params)"},
};

/* The longer of the time to compute, and the time to read and write the elements. */
static inline int64_t arithmetic_ns(precision type, double flops, double elements) {
    double compute_ns = flops / precisions[type].flops_per_ns;
    double memory_ns = elements * precisions[type].bytes / MEMORY_BYTES_PER_NS;
    return (int64_t)(compute_ns > memory_ns ? compute_ns : memory_ns);
}
