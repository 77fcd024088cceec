/* cublas.c: matrix products of cuBLAS and cuBLASLt, timed from their shapes and types. */
#include "arithmetic.h"

#include <cublasLt.h>
#include <stdlib.h>

struct cublasContext {
    cudaStream_t stream;
    cublasMath_t math;
    cublasPointerMode_t pointer_mode;
};

static precision precision_of(cudaDataType type, bool allows_tf32) {
    switch (type) {
    case CUDA_R_16F: return FLOAT16;
    case CUDA_R_16BF: return BFLOAT16;
    case CUDA_R_64F: return FLOAT64;
    default: return allows_tf32 ? TF32 : FLOAT32;
    }
}

/* `count` products of an m by k matrix with a k by n one. */
static cublasStatus_t multiply_on(cudaStream_t stream, precision type, double m, double n, double k,
                                  double count) {
    int64_t dur_ns = arithmetic_ns(type, 2 * m * n * k * count, (m * k + k * n + m * n) * count);
    cudaError_t status = device_launch(stream, precisions[type].matrix_kernel, dur_ns);
    return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

static cublasStatus_t multiply(cublasHandle_t handle, cudaDataType type, int m, int n, int k, int count) {
    bool allows_tf32 = handle->math == CUBLAS_TF32_TENSOR_OP_MATH;
    return multiply_on(handle->stream, precision_of(type, allows_tf32), m, n, k, count);
}

/* Handles. */

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    *handle = machine_allocate(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t *mode) {
    *mode = handle->math;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
    handle->pointer_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t *mode) {
    *mode = handle->pointer_mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    return CUBLAS_STATUS_SUCCESS;
}

/* Products. */

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type. */
#define PRODUCTS(letter, real, type)                                                                         \
    cublasStatus_t cublas##letter##gemm_v2(cublasHandle_t handle, cublasOperation_t transa,                  \
                                           cublasOperation_t transb, int m, int n, int k, const real *alpha, \
                                           const real *A, int lda, const real *B, int ldb, const real *beta, \
                                           real *C, int ldc) {                                               \
        return multiply(handle, type, m, n, k, 1);                                                           \
    }                                                                                                        \
    cublasStatus_t cublas##letter##gemmStridedBatched(                                                       \
        cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,      \
        const real *alpha, const real *A, int lda, long long strideA, const real *B, int ldb,                \
        long long strideB, const real *beta, real *C, int ldc, long long strideC, int batchCount) {          \
        return multiply(handle, type, m, n, k, batchCount);                                                  \
    }                                                                                                        \
    cublasStatus_t cublas##letter##gemv_v2(cublasHandle_t handle, cublasOperation_t trans, int m, int n,     \
                                           const real *alpha, const real *A, int lda, const real *x,         \
                                           int incx, const real *beta, real *y, int incy) {                  \
        return multiply(handle, type, m, 1, n, 1);                                                           \
    }                                                                                                        \
    cublasStatus_t cublas##letter##dot_v2(cublasHandle_t handle, int n, const real *x, int incx,             \
                                          const real *y, int incy, real *result) {                           \
        return multiply(handle, type, 1, 1, n, 1);                                                           \
    }

PRODUCTS(S, float, CUDA_R_32F)
PRODUCTS(D, double, CUDA_R_64F)
/* NOLINTEND(bugprone-macro-parentheses) */

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void *alpha, const void *A, cudaDataType Atype, int lda,
                            const void *B, cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    return multiply(handle, Atype, m, n, k, 1);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k, const void *alpha,
                                          const void *A, cudaDataType Atype, int lda, long long strideA,
                                          const void *B, cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t algo) {
    return multiply(handle, Atype, m, n, k, batchCount);
}

/* cuBLASLt. Its descriptors are arrays of words, whose use is up to the library. */

enum { COMPUTE_TYPE };
enum { TYPE, ROWS, COLUMNS, BATCH };

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
    *matmulDesc = machine_allocate(sizeof **matmulDesc);
    (*matmulDesc)->data[COMPUTE_TYPE] = computeType;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    free(matmulDesc);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
    *matLayout = machine_allocate(sizeof **matLayout);
    **matLayout =
        (cublasLtMatrixLayoutOpaque_t){{[TYPE] = type, [ROWS] = rows, [COLUMNS] = cols, [BATCH] = 1}};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr, const void *buf,
                                                size_t sizeInBytes) {
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        matLayout->data[BATCH] = (uint64_t)*(const int32_t *)buf;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    free(matLayout);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    *pref = machine_allocate(sizeof **pref);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    free(pref);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount) {
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_SUCCESS};
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc, const void *B,
                              cublasLtMatrixLayout_t Bdesc, const void *beta, const void *C,
                              cublasLtMatrixLayout_t Cdesc, void *D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream) {
    double m = (double)Ddesc->data[ROWS], n = (double)Ddesc->data[COLUMNS];
    double k = (double)(Adesc->data[ROWS] * Adesc->data[COLUMNS]) / m; /* Transposed or not. */
    bool allows_tf32 = computeDesc->data[COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32;
    precision type = precision_of((cudaDataType)Adesc->data[TYPE], allows_tf32);
    return multiply_on(stream, type, m, n, k, (double)Ddesc->data[BATCH]);
}
