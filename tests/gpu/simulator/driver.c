/* driver.c: the part of the driver's API that torch and hotstep call, in terms of the runtime's. A context is
 * the address of its device's entry in `contexts`. */
#include "kernels.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

static char contexts[CARDS];
static _Thread_local int pushed_over[8], pushed_count;

static CUresult unsupported(void) {
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* torch asks for all the functions that it might need at once. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr, unsigned cudaVersion,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
    void *found = dlsym(RTLD_DEFAULT, symbol);
    *funcPtr = found ? found : (void *)unsupported;
    if (driverStatus)
        *driverStatus = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

CUresult cuInit(unsigned Flags) {
    ENTER(0, NO_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
    struct cudaDeviceProp properties = {0};
    cudaError_t status = cudaGetDeviceProperties(&properties, dev);
    *uuid = properties.uuid;
    return (CUresult)status;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    ENTER(0, NO_CONTEXT);
    *bytes = (size_t)machine_card_bytes();
    return CUDA_SUCCESS;
}

/* Contexts. */

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active) {
    ENTER(0, NO_CONTEXT);
    *flags = 0;
    *active = device_has_context(dev);
    return CUDA_SUCCESS;
}

/* With $SIMULATED_GPU_OTHER_MAKER the device works for torch, but the driver does not know it, as under ROCm.
 */
CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER(0, NO_CONTEXT);
    if (machine_setting("SIMULATED_GPU_OTHER_MAKER", 0))
        return CUDA_ERROR_NO_DEVICE;
    *pctx = (CUcontext)&contexts[dev];
    return (CUresult)device_create_context(dev);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    ENTER(0, NO_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ENTER(0, NO_CONTEXT);
    *pctx = device_has_context(device_current) ? (CUcontext)&contexts[device_current] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ENTER(0, NO_CONTEXT);
    device_current = (int)((char *)ctx - contexts);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    if (pushed_count == COUNT(pushed_over))
        machine_die("contexts are pushed and never popped");
    pushed_over[pushed_count++] = device_current;
    return cuCtxSetCurrent(ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    ENTER(0, NO_CONTEXT);
    if (!pushed_count)
        return (CUresult)device_misuse(cudaErrorDeviceUninitialized, "no context was pushed");
    if (pctx)
        *pctx = (CUcontext)&contexts[device_current];
    device_current = pushed_over[--pushed_count];
    return CUDA_SUCCESS;
}

/* Streams and events. The driver's handles are the runtime's. */

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    return (CUresult)cudaStreamIsCapturing(hStream, (enum cudaStreamCaptureStatus *)captureStatus);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return (CUresult)cudaThreadExchangeStreamCaptureMode((enum cudaStreamCaptureMode *)mode);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    return (CUresult)cudaEventCreateWithFlags(phEvent, Flags);
}

CUresult cuEventDestroy(CUevent hEvent) {
    return (CUresult)cudaEventDestroy(hEvent);
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    return (CUresult)cudaEventRecord(hEvent, hStream);
}

CUresult cuEventQuery(CUevent hEvent) {
    return (CUresult)cudaEventQuery(hEvent);
}

/* cuda.h maps this name to its _v2, but drivers keep the first version too. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return (CUresult)cudaEventElapsedTime(milliseconds, start, end);
}

/* Triton's kernels, which are compiled at run time and launched through the driver. */

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    return (CUresult)cudaGetDevice(device);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    return (CUresult)cudaDeviceGetAttribute(pi, (enum cudaDeviceAttr)attrib, dev);
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        return CUDA_ERROR_NOT_SUPPORTED;
    *(CUdeviceptr *)data = ptr;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(0, NEEDS_CONTEXT);
    *module = (CUmodule)contexts;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *module, const char *fname) {
    return cuModuleLoadData(module, fname);
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER(0, NO_CONTEXT);
    return CUDA_SUCCESS;
}

/* A function is a copy of its name. */
CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    *hfunc = memcpy(machine_allocate(strlen(name) + 1), name, strlen(name) + 1);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    *pi = attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                        CUstream hStream, void **kernelParams, void **extra) {
    dim3 grid = {gridDimX, gridDimY, gridDimZ}, block = {blockDimX, blockDimY, blockDimZ};
    return (CUresult)kernels_launch((const char *)f, grid, block, hStream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams, void **extra) {
    return cuLaunchKernel(f, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                          config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream,
                          kernelParams, extra);
}

CUresult cuDriverGetVersion(int *driverVersion) {
    return (CUresult)cudaDriverGetVersion(driverVersion);
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = error == CUDA_SUCCESS ? "no error" : "the simulated driver refused this call";
    return CUDA_SUCCESS;
}

/* Settings that change nothing here. */

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit) {
    *pvalue = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction hfunc, CUfunc_cache config) {
    return CUDA_SUCCESS;
}
