/* runtime.c: the CUDA runtime's devices, errors, streams and events. */
#include "activity.h"
#include "graphs.h"

#include <stdio.h>
#include <stdlib.h>

enum { VERSION = 13000, MULTIPROCESSORS = 132, THREADS_PER_MULTIPROCESSOR = 2048, SHARED_BYTES = 233472 };

/* Errors. The real library still gives their names. */

cudaError_t cudaPeekAtLastError(void) {
    return device_last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = device_last_error;
    device_last_error = cudaSuccess;
    return error;
}

/* Devices. */

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    return cudaDriverGetVersion(runtimeVersion);
}

cudaError_t cudaGetDeviceCount(int *count) {
    ENTER(0, NO_CONTEXT);
    *count = device_count();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    ENTER(0, NO_CONTEXT);
    *device = device_current;
    return cudaSuccess;
}

/* Since CUDA 12 this creates the device's context. */
cudaError_t cudaSetDevice(int device) {
    ENTER(0, NO_CONTEXT);
    cudaError_t status = device_create_context(device);
    if (status == cudaSuccess)
        device_current = device;
    return status;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    ENTER(0, NO_CONTEXT);
    if (device < 0 || device >= device_count())
        return device_fail(cudaErrorInvalidDevice);
    *prop = (struct cudaDeviceProp){
        .name = CARD_NAME,
        .major = 9,
        .totalGlobalMem = (size_t)machine_card_bytes(),
        .multiProcessorCount = MULTIPROCESSORS,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = THREADS_PER_MULTIPROCESSOR,
        .maxBlocksPerMultiProcessor = 32,
        .sharedMemPerBlock = 49152,
        .sharedMemPerBlockOptin = SHARED_BYTES - 1024,
        .sharedMemPerMultiprocessor = SHARED_BYTES,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .l2CacheSize = 50 * MIB,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, 65535, 65535},
        .pciBusID = device_card(device),
    };
    /* A MIG instance has a UUID of its own, which no card has. */
    int card = device_card(device) + (machine_setting("SIMULATED_GPU_MIG", 0) ? CARDS : 0);
    machine_card_uuid(card, (unsigned char *)prop->uuid.bytes);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    struct cudaDeviceProp p = {0};
    cudaError_t status = cudaGetDeviceProperties(&p, device);
    switch (attr) {
    case cudaDevAttrComputeCapabilityMajor: *value = p.major; break;
    case cudaDevAttrMultiProcessorCount: *value = p.multiProcessorCount; break;
    case cudaDevAttrWarpSize: *value = p.warpSize; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = p.maxThreadsPerBlock; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = p.maxThreadsPerMultiProcessor; break;
    case cudaDevAttrMaxBlocksPerMultiprocessor: *value = p.maxBlocksPerMultiProcessor; break;
    case cudaDevAttrMaxGridDimX: *value = p.maxGridSize[0]; break;
    case cudaDevAttrMaxRegistersPerBlock: *value = p.regsPerBlock; break;
    case cudaDevAttrMaxRegistersPerMultiprocessor: *value = p.regsPerMultiprocessor; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = (int)p.sharedMemPerBlock; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = (int)p.sharedMemPerBlockOptin; break;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *value = (int)p.sharedMemPerMultiprocessor; break;
    case cudaDevAttrClockRate: *value = 1980000; break; /* This and the next are in kHz. */
    case cudaDevAttrMemoryClockRate: *value = 2619000; break;
    case cudaDevAttrGlobalMemoryBusWidth: *value = 5120; break;
    default: *value = 0; /* The minor version, and every optional feature. */
    }
    return status;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    ENTER(0, NO_CONTEXT);
    snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", device_card(device));
    return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    *canAccessPeer = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) {
    ENTER(TRACED(cudaDeviceSynchronize_v3020), NEEDS_CONTEXT);
    cudaStream_t stream;
    for (size_t i = 0; (stream = device_stream_at(i)); i++)
        if (stream->device == device_current && stream->capture)
            return graphs_invalidate(stream->capture, "waits for a device that is being captured");
    device_wait_until(device_done_ns(device_current));
    activity_record_wait(&call, WAIT_FOR_DEVICE, NULL);
    return cudaSuccess;
}

/* Streams. torch makes all of its own non-blocking, so none synchronises with the default stream. */

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    ENTER(0, NEEDS_CONTEXT);
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    ENTER(TRACED(cudaStreamCreateWithPriority_v5050), NEEDS_CONTEXT);
    if (flags != cudaStreamNonBlocking)
        machine_die("blocking streams are not simulated");
    *pStream = device_new_stream(device_current, priority);
    return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t hStream, int *priority) {
    ENTER(0, NEEDS_CONTEXT);
    *priority = device_stream(hStream)->priority;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    ENTER(TRACED(cudaStreamQuery_v3020), NEEDS_CONTEXT);
    stream = device_stream(stream);
    if (stream->capture)
        return graphs_invalidate(stream->capture, "queries a stream that is being captured");
    return stream->done_ns > call.start_ns ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    ENTER(TRACED(cudaStreamSynchronize_v3020), NEEDS_CONTEXT);
    stream = device_stream(stream);
    if (stream->capture)
        return graphs_invalidate(stream->capture, "waits for a stream that is being captured");
    cudaError_t status = graphs_check_unsafe_call();
    if (status != cudaSuccess)
        return status;
    device_wait_until(stream->done_ns);
    activity_record_wait(&call, WAIT_FOR_STREAM, stream);
    return cudaSuccess;
}

/* A stream that waits for a captured event joins the capture. */
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    ENTER(TRACED(cudaStreamWaitEvent_v3020), NEEDS_CONTEXT);
    stream = device_stream(stream);
    if (event->capture && graphs_is_capturing(event->capture))
        stream->capture = event->capture;
    else if (!stream->capture && event->done_ns > stream->done_ns)
        stream->done_ns = event->done_ns;
    return cudaSuccess;
}

/* Events. */

static int64_t live_events;

/* For tests: how many events with timing have been created and not destroyed. torch pools others. */
int64_t simulator_live_events(void) {
    return live_events;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    ENTER(0, NEEDS_CONTEXT);
    *event = machine_allocate(sizeof **event);
    (*event)->device = device_current;
    (*event)->has_timing = !(flags & cudaEventDisableTiming);
    live_events += (*event)->has_timing;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    ENTER(0, NO_CONTEXT);
    live_events -= event->has_timing;
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    ENTER(TRACED(cudaEventRecord_v3020), NEEDS_CONTEXT);
    stream = device_stream(stream);
    if (stream->device != event->device)
        return device_misuse(cudaErrorInvalidResourceHandle,
                             "the event and the stream are on different devices");
    event->capture = stream->capture;
    event->done_ns = stream->done_ns > call.start_ns ? stream->done_ns : call.start_ns;
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return cudaEventRecord(event, stream);
}

static cudaError_t check_event_is_readable(cudaEvent_t event) {
    if (event->capture)
        return device_misuse(cudaErrorCapturedEvent, "the event was last recorded in a capture");
    return graphs_check_unsafe_call();
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    ENTER(TRACED(cudaEventQuery_v3020), NO_CONTEXT);
    cudaError_t status = check_event_is_readable(event);
    return status == cudaSuccess && event->done_ns > call.start_ns ? cudaErrorNotReady : status;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    ENTER(TRACED(cudaEventSynchronize_v3020), NO_CONTEXT);
    cudaError_t status = check_event_is_readable(event);
    if (status != cudaSuccess)
        return status;
    device_wait_until(event->done_ns);
    activity_record_wait(&call, WAIT_FOR_EVENT, NULL);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    ENTER(0, NO_CONTEXT);
    if (!start->done_ns || !end->done_ns || !start->has_timing || !end->has_timing ||
        start->device != end->device)
        return device_misuse(cudaErrorInvalidResourceHandle, "these two events have no time between them");
    cudaError_t status = check_event_is_readable(start->capture ? start : end);
    if (status != cudaSuccess)
        return status;
    if (start->done_ns > call.start_ns || end->done_ns > call.start_ns)
        return cudaErrorNotReady;
    *ms = (float)((double)(end->done_ns - start->done_ns) / MS);
    return cudaSuccess;
}
