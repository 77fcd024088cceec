/* device.h: the core of the simulated GPU, on which the runtime, the driver and the libraries stand.
 *
 * Nothing runs. A stream is the time at which its queued work will be done, and each piece of work moves that
 * time on by an estimate. An event copies it, and a wait sleeps until it. Streams do not slow each other.
 *
 * One lock guards everything. ENTER takes it for the length of a call, and only sleeping releases it. */
#pragma once

#include "machine.h"

#include <cuda_runtime_api.h>
#include <cupti_runtime_cbid.h>

/* Rates near those of an H100. */
#define MEMORY_BYTES_PER_NS 2500.0
#define SHORTEST_KERNEL_NS (2 * US)

/* A launch blocks while its stream has this many launches pending. */
enum { QUEUE_LENGTH = 1024 };

typedef enum { WORK_KERNEL, WORK_COPY, WORK_MEMSET } work_kind;
typedef enum { MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE } memory_kind;

typedef struct {
    work_kind kind;
    int64_t dur_ns;
    const char *name;           /* A kernel's. It must last as long as the process. */
    int64_t bytes;              /* A copy's or a memset's. */
    memory_kind source, target; /* A copy's. */
} work;

/* The runtime's handles point at these. */
struct CUstream_st {
    int device, priority;
    uint32_t id;
    int64_t done_ns;
    int64_t starts_ns[QUEUE_LENGTH]; /* A ring buffer: when the stream gets to each of the latest launches. */
    uint64_t launches;
    struct CUgraph_st *capture; /* The graph that the stream is being captured into, or NULL. */
};

struct CUevent_st {
    int device;
    bool has_timing;
    int64_t done_ns;            /* 0 until it is recorded. */
    struct CUgraph_st *capture; /* Set if it was last recorded in a capture. */
};

/* Calls. */

typedef struct {
    uint32_t callback_id; /* CUPTI's id of a runtime function; 0 for a call that it does not trace. */
    uint32_t correlation;
    int64_t start_ns;
    cudaError_t status; /* Not cudaSuccess if the call must fail at once. */
} api_call;

typedef enum { NO_CONTEXT, NEEDS_CONTEXT } context_need;

api_call device_enter(const char *function, uint32_t callback_id, context_need need);
void device_leave(const api_call *call);

/* Begins each function that would reach the driver, and declares `call`. It fails in a forked child. With
 * NEEDS_CONTEXT it creates the current device's context, as the runtime does on first use. The driver's error
 * numbers are the same as the runtime's. */
#define ENTER(callback_id, need)                                                                      \
    __attribute__((cleanup(device_leave))) api_call call = device_enter(__func__, callback_id, need); \
    if (call.status != cudaSuccess)                                                                   \
    return (int)call.status
#define TRACED(name) CUPTI_RUNTIME_TRACE_CBID_##name

/* Returns `error`, and keeps it for cudaGetLastError(). */
cudaError_t device_fail(cudaError_t error);
/* The same, for what no correct program does. Also prints a line that fails the test. */
cudaError_t device_misuse(cudaError_t error, const char *what);

/* Devices, by CUDA's index. */

extern _Thread_local int device_current;
extern _Thread_local cudaError_t device_last_error;

int device_count(void);
int device_card(int device);
bool device_has_context(int device);
cudaError_t device_create_context(int device);
/* A context on a device that never gets a tensor is a misuse. */
void device_mark_used(int device);

/* Streams. */

cudaStream_t device_new_stream(int device, int priority);
/* Resolves NULL to the current device's default stream. */
cudaStream_t device_stream(cudaStream_t handle);
/* Iterates over all streams; start from 0. Returns NULL after the last. */
cudaStream_t device_stream_at(size_t index);
/* Queues the work, or adds it to the graph that is being captured. */
cudaError_t device_submit(const api_call *call, cudaStream_t handle, work item);
/* Counts a launch, after blocking while the stream's queue is full. */
void device_take_queue_slot(cudaStream_t stream);
/* Queues the work to start `gap_ns` after the stream's previous work, or after now. */
void device_queue(const api_call *call, cudaStream_t stream, work item, int64_t gap_ns);
/* Has the work start at `start_ns`, which must not be before the stream is done. */
void device_run(const api_call *call, cudaStream_t stream, work item, int64_t start_ns);
/* Launches a kernel on behalf of a library. */
cudaError_t device_launch(cudaStream_t handle, const char *name, int64_t dur_ns);

/* Waiting. */

void device_sleep_until(int64_t ns);
/* Sleeps, and counts a wait for the device. */
void device_wait_until(int64_t ns);
/* When all the streams of a device will be done. */
int64_t device_done_ns(int device);

/* For tests: how often this process has waited for a device. */
int64_t simulator_waits(void);
