/* kernels.c: torch's own kernels. nvcc's generated code registers each by name as the library loads, and
 * launches it through the functions below, which crt/host_runtime.h declares for C++ only. */
#include "kernels.h"

#include <string.h>

/* About what one thread of an elementwise kernel reads and writes; and one of torch's foreach kernels. */
enum { BYTES_PER_THREAD = 64, FOREACH_BYTES_PER_THREAD = 1536 };
enum { CYCLES_PER_NS = 2 };

/* The entries of a hash table, by the address of the host function. */
struct CUkern_st {
    const void *function;
    const char *name;
};
static struct CUkern_st kernels[1 << 18];

static cudaKernel_t find_kernel(const void *function) {
    size_t slot = ((uintptr_t)function >> 4) * 2654435761U % COUNT(kernels);
    while (kernels[slot].function && kernels[slot].function != function)
        slot = (slot + 1) % COUNT(kernels);
    return &kernels[slot];
}

cudaError_t kernels_launch(const char *name, dim3 grid, dim3 block, cudaStream_t stream) {
    if (!name)
        name = "kernel";
    double threads = (double)grid.x * grid.y * grid.z * block.x * block.y * block.z;
    double bytes =
        threads * (strstr(name, "multi_tensor_apply") ? FOREACH_BYTES_PER_THREAD : BYTES_PER_THREAD);
    return device_launch(stream, name, (int64_t)(bytes / MEMORY_BYTES_PER_NS));
}

/* NOLINTBEGIN(bugprone-reserved-identifier): these are nvcc's names. */

void **__cudaRegisterFatBinary(void *binary) {
    static void *handle;
    return &handle;
}

void __cudaRegisterFatBinaryEnd(void **binary) {}

void __cudaUnregisterFatBinary(void **binary) {}

void __cudaRegisterVar(void **binary) {}

void __cudaRegisterFunction(void **binary, const void *function, const char *device_function,
                            const char *name) {
    *find_kernel(function) = (struct CUkern_st){function, name};
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *function) {
    *kernel = find_kernel(function);
    return cudaSuccess;
}

/* What stands between <<< and >>>. */
static _Thread_local cudaLaunchConfig_t configuration;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    configuration = (cudaLaunchConfig_t){grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *stream) {
    *grid = configuration.gridDim;
    *block = configuration.blockDim;
    *shared_bytes = configuration.dynamicSmemBytes;
    *stream = configuration.stream;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    if (kernel->name && strstr(kernel->name, "spin_kernel")) /* torch.cuda._sleep(), which takes cycles. */
        return device_launch(stream, kernel->name, *(const int64_t *)arguments[0] / CYCLES_PER_NS);
    return kernels_launch(kernel->name, grid, block, stream);
}

/* NOLINTEND(bugprone-reserved-identifier) */

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    return kernels_launch(find_kernel(func)->name, gridDim, blockDim, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
    return kernels_launch(find_kernel(func)->name, config->gridDim, config->blockDim, config->stream);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    *attr = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .ptxVersion = 90, .binaryVersion = 90};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize, size_t dynamicSMemSize,
                                                                   unsigned flags) {
    *numBlocks = 2;
    return cudaSuccess;
}
