#include "device.h"

#include "activity.h"
#include "device_memory.h"
#include "graphs.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CONTEXT_BYTES (500 * MIB)
#define LAUNCH_LATENCY_NS (4 * US)
#define KERNEL_GAP_NS US
enum { MAX_STREAMS = 512, FIRST_STREAM_ID = 7 };

static struct {
    int card;
    bool is_used;
    cudaStream_t default_stream; /* NULL until the device has a context. */
} devices[CARDS];
static int visible_devices;
static cudaStream_t streams[MAX_STREAMS];
static size_t stream_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialised, is_forked_child;
static uint32_t latest_correlation;
static int64_t waits;

_Thread_local int device_current;
_Thread_local cudaError_t device_last_error;
static _Thread_local const char *running_function;

cudaError_t device_fail(cudaError_t error) {
    return device_last_error = error;
}

cudaError_t device_misuse(cudaError_t error, const char *what) {
    fprintf(stderr, "simulated GPU: misuse: %s: %s\n", running_function, what);
    return device_fail(error);
}

static void after_fork(void) {
    is_forked_child = true;
}

static void check_contexts_at_exit(void) {
    for (int i = 0; i < CARDS && !is_forked_child; i++)
        if (device_has_context(i) && !devices[i].is_used)
            fprintf(stderr, "simulated GPU: misuse: device %d has a context, but never had a tensor\n", i);
}

/* As in CUDA, the list of visible devices ends at its first entry that is no card's index. */
static void initialise(void) {
    is_initialised = true;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (const char *at = list ? list : "0,1,2"; visible_devices < CARDS; at += 2) {
        if (*at < '0' || *at >= '0' + CARDS)
            break;
        devices[visible_devices++].card = *at - '0';
        if (at[1] != ',')
            break;
    }
    pthread_atfork(NULL, NULL, after_fork);
    atexit(check_contexts_at_exit);
}

api_call device_enter(const char *function, uint32_t callback_id, context_need need) {
    running_function = function;
    if (is_forked_child)
        return (api_call){.status = device_misuse(cudaErrorInitializationError, "called after a fork")};
    pthread_mutex_lock(&lock);
    if (!is_initialised)
        initialise();
    api_call call = {callback_id, ++latest_correlation, machine_now_ns(), cudaSuccess};
    if (!visible_devices)
        call.status = device_fail(cudaErrorNoDevice);
    else if (need == NEEDS_CONTEXT)
        call.status = device_create_context(device_current);
    memory_deliver_copies();
    return call;
}

void device_leave(const api_call *call) {
    if (is_forked_child)
        return;
    activity_record_call(call);
    pthread_mutex_unlock(&lock);
}

int device_count(void) {
    return visible_devices;
}

int device_card(int device) {
    return devices[device].card;
}

bool device_has_context(int device) {
    return devices[device].default_stream != NULL;
}

cudaError_t device_create_context(int device) {
    if (device < 0 || device >= visible_devices)
        return device_fail(cudaErrorInvalidDevice);
    if (device_has_context(device))
        return cudaSuccess;
    if (machine_used_bytes(device_card(device)) + CONTEXT_BYTES > machine_card_bytes())
        return device_misuse(cudaErrorMemoryAllocation, "makes a context on a full device");
    machine_add_used_bytes(device_card(device), CONTEXT_BYTES);
    devices[device].default_stream = device_new_stream(device, 0);
    return cudaSuccess;
}

void device_mark_used(int device) {
    devices[device].is_used = true;
}

cudaStream_t device_new_stream(int device, int priority) {
    if (stream_count == MAX_STREAMS)
        machine_die("too many streams");
    cudaStream_t stream = machine_allocate(sizeof *stream);
    stream->device = device;
    stream->priority = priority;
    stream->id = FIRST_STREAM_ID + (uint32_t)stream_count;
    streams[stream_count++] = stream;
    return stream;
}

cudaStream_t device_stream(cudaStream_t handle) {
    return handle ? handle : devices[device_current].default_stream;
}

cudaStream_t device_stream_at(size_t index) {
    return index < stream_count ? streams[index] : NULL;
}

void device_take_queue_slot(cudaStream_t stream) {
    activity_slow_launch();
    int64_t *start_ns = &stream->starts_ns[stream->launches++ % QUEUE_LENGTH];
    device_sleep_until(*start_ns);
    *start_ns = stream->done_ns;
}

void device_run(const api_call *call, cudaStream_t stream, work item, int64_t start_ns) {
    stream->done_ns = start_ns + item.dur_ns;
    if (item.kind == WORK_KERNEL)
        machine()->busy_ns[device_card(stream->device)] += item.dur_ns;
    activity_record_work(call, stream, &item, start_ns);
}

void device_queue(const api_call *call, cudaStream_t stream, work item, int64_t gap_ns) {
    if (item.kind == WORK_KERNEL)
        memory_forget_values();
    int64_t earliest_ns = machine_now_ns() + LAUNCH_LATENCY_NS;
    device_run(call, stream, item,
               stream->done_ns + gap_ns > earliest_ns ? stream->done_ns + gap_ns : earliest_ns);
}

cudaError_t device_submit(const api_call *call, cudaStream_t handle, work item) {
    cudaStream_t stream = device_stream(handle);
    if (item.kind == WORK_KERNEL && stream->device != device_current)
        return device_misuse(cudaErrorInvalidResourceHandle, "the stream is another device's");
    if (stream->capture)
        return graphs_add(stream->capture, item);
    device_take_queue_slot(stream);
    device_queue(call, stream, item, KERNEL_GAP_NS);
    return cudaSuccess;
}

cudaError_t device_launch(cudaStream_t handle, const char *name, int64_t dur_ns) {
    ENTER(TRACED(cudaLaunchKernel_v7000), NEEDS_CONTEXT);
    return device_submit(&call, handle, (work){WORK_KERNEL, SHORTEST_KERNEL_NS + dur_ns, name});
}

void device_sleep_until(int64_t ns) {
    if (ns > machine_now_ns()) {
        pthread_mutex_unlock(&lock);
        struct timespec until = {ns / SECOND, ns % SECOND};
        while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
            continue;
        pthread_mutex_lock(&lock);
    }
    memory_deliver_copies();
}

void device_wait_until(int64_t ns) {
    waits++;
    device_sleep_until(ns);
}

int64_t device_done_ns(int device) {
    int64_t done_ns = 0;
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i]->device == device && streams[i]->done_ns > done_ns)
            done_ns = streams[i]->done_ns;
    return done_ns;
}

int64_t simulator_waits(void) {
    return waits;
}
