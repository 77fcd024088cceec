#include "activity.h"

#include <cupti_activity.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

typedef union {
    CUpti_Activity any;
    CUpti_ActivityAPI call;
    CUpti_ActivityExternalCorrelation link;
    CUpti_ActivityKernel10 kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivitySynchronization2 wait;
} activity;

static bool is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static int64_t launch_cost_ns;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static uint8_t *buffer;
static size_t buffer_bytes, used_bytes;

/* Kineto has records stamped by a clock of its own. They hold ours until they are handed over. */
static CUpti_TimestampCallbackFunc read_ticks;
static uint64_t first_ticks;
static int64_t first_ns;

/* The operators, and the annotations, that this thread is in. */
static _Thread_local struct {
    uint64_t ids[256];
    size_t depth;
} external[CUPTI_EXTERNAL_CORRELATION_KIND_SIZE];

typedef struct {
    int64_t now_ns;
    double ticks_per_ns;
} clock_ratio;

/* cupti_activity.h: a start and an end of 0 mean that the times could not be collected. That is so for work
 * that is not done when its record is flushed. */
#define CONVERT_TIMES(record, clock)                                    \
    do {                                                                \
        bool is_done = (int64_t)(record).end <= (clock).now_ns;         \
        (record).start = is_done ? to_ticks(clock, (record).start) : 0; \
        (record).end = is_done ? to_ticks(clock, (record).end) : 0;     \
    } while (0)

static uint64_t to_ticks(clock_ratio clock, uint64_t ns) {
    return first_ticks + (uint64_t)((double)((int64_t)ns - first_ns) * clock.ticks_per_ns);
}

static void flush(bool is_forced) {
    if (!buffer)
        return;
    clock_ratio clock = {machine_now_ns()};
    clock.ticks_per_ns = (double)(read_ticks() - first_ticks) / (double)(clock.now_ns - first_ns);
    if (!is_forced) /* CUPTI would hold a full buffer back until its work is done. */
        clock.now_ns = INT64_MAX;
    for (activity *record = (activity *)buffer; (uint8_t *)record < buffer + used_bytes; record++) {
        switch (record->any.kind) {
        case CUPTI_ACTIVITY_KIND_RUNTIME: CONVERT_TIMES(record->call, clock); break;
        case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: CONVERT_TIMES(record->kernel, clock); break;
        case CUPTI_ACTIVITY_KIND_MEMCPY: CONVERT_TIMES(record->copy, clock); break;
        case CUPTI_ACTIVITY_KIND_MEMSET: CONVERT_TIMES(record->fill, clock); break;
        case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: CONVERT_TIMES(record->wait, clock); break;
        default: break;
        }
    }
    complete_buffer(NULL, 0, buffer, buffer_bytes, used_bytes);
    buffer = NULL;
    used_bytes = 0;
}

static void append(activity record) {
    if (!is_enabled[record.any.kind])
        return;
    if (used_bytes + sizeof record > buffer_bytes)
        flush(false);
    size_t max_records = 0;
    if (!buffer)
        request_buffer(&buffer, &buffer_bytes, &max_records);
    if (!buffer)
        return;
    memcpy(buffer + used_bytes, &record, sizeof record);
    used_bytes += sizeof record;
}

void activity_record_call(const api_call *call) {
    if (!call->callback_id || !is_enabled[CUPTI_ACTIVITY_KIND_RUNTIME])
        return;
    for (size_t kind = 0; kind < COUNT(external); kind++)
        if (external[kind].depth)
            append((activity){.link = {.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
                                       .externalKind = kind,
                                       .externalId = external[kind].ids[external[kind].depth - 1],
                                       .correlationId = call->correlation}});
    append((activity){.call = {.kind = CUPTI_ACTIVITY_KIND_RUNTIME,
                               .cbid = call->callback_id,
                               .start = call->start_ns,
                               .end = machine_now_ns(),
                               .processId = getpid(),
                               .threadId = (uint32_t)pthread_self(),
                               .correlationId = call->correlation}});
}

static uint8_t copy_kind(const work *copy) {
    if (copy->source != MEMORY_DEVICE)
        return CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    return copy->target == MEMORY_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
}

void activity_record_work(const api_call *call, cudaStream_t stream, const work *item, int64_t start_ns) {
    static const uint8_t memory_kinds[] = {[MEMORY_PAGEABLE] = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                           [MEMORY_PINNED] = CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
                                           [MEMORY_DEVICE] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
#define WHEN_AND_WHERE                                                             \
    .start = start_ns, .end = start_ns + item->dur_ns, .deviceId = stream->device, \
    .contextId = stream->device + 1, .streamId = stream->id, .correlationId = call->correlation
    switch (item->kind) {
    case WORK_KERNEL:
        append((activity){.kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WHEN_AND_WHERE,
                                     .name = item->name, .gridX = 1, .gridY = 1, .gridZ = 1, .blockX = 128,
                                     .blockY = 1, .blockZ = 1}});
        break;
    case WORK_COPY:
        append((activity){.copy = {CUPTI_ACTIVITY_KIND_MEMCPY, WHEN_AND_WHERE, .bytes = item->bytes,
                                   .copyKind = copy_kind(item), .srcKind = memory_kinds[item->source],
                                   .dstKind = memory_kinds[item->target]}});
        break;
    case WORK_MEMSET:
        append((activity){.fill = {CUPTI_ACTIVITY_KIND_MEMSET, WHEN_AND_WHERE, .bytes = item->bytes,
                                   .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE}});
        break;
    }
#undef WHEN_AND_WHERE
}

void activity_record_wait(const api_call *call, wait_kind kind, cudaStream_t stream) {
    static const CUpti_ActivitySynchronizationType types[] = {
        [WAIT_FOR_EVENT] = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
        [WAIT_FOR_STREAM] = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
        [WAIT_FOR_DEVICE] = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE};
    append((activity){.wait = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                               .type = types[kind],
                               .start = call->start_ns,
                               .end = machine_now_ns(),
                               .correlationId = call->correlation,
                               .contextId = device_current + 1,
                               .streamId = stream ? stream->id : CUPTI_SYNCHRONIZATION_INVALID_VALUE,
                               .cudaEventId = CUPTI_SYNCHRONIZATION_INVALID_VALUE}});
}

void activity_slow_launch(void) {
    for (int64_t until_ns = launch_cost_ns ? machine_now_ns() + launch_cost_ns : 0;
         machine_now_ns() < until_ns;)
        continue;
}

/* CUPTI's functions. The real library still gives its version, and the names of calls and errors. */

static CUptiResult availability(void) {
    return machine_setting("SIMULATED_CUPTI_TAKEN", 0) ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                                       : CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata) {
    *subscriber = (CUpti_SubscriberHandle)is_enabled;
    return availability();
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (availability() != CUPTI_SUCCESS)
        return availability();
    launch_cost_ns = machine_setting("SIMULATED_CUPTI_US", 0) * US;
    is_enabled[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    is_enabled[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    request_buffer = funcBufferRequested;
    complete_buffer = funcBufferCompleted;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
    read_ticks = funcTimestamp;
    machine_now_ns(); /* The first call of each clock is slow. */
    read_ticks();
    first_ns = machine_now_ns();
    first_ticks = read_ticks();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    ENTER(0, NO_CONTEXT);
    flush(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(activity) : buffer;
    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t id) {
    if (external[kind].depth == COUNT(external[kind].ids))
        machine_die("operators nest too deeply");
    external[kind].ids[external[kind].depth++] = id;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t *lastId) {
    if (!external[kind].depth)
        return CUPTI_ERROR_QUEUE_EMPTY;
    external[kind].depth--;
    if (lastId)
        *lastId = external[kind].ids[external[kind].depth];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped) {
    *dropped = 0;
    return CUPTI_SUCCESS;
}

/* Settings that change nothing here. */

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable) {
    return CUPTI_SUCCESS;
}
