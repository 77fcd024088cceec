/* The names and numbers are those of cuda.h. Every function returns 0 for success. */
#include "record/cuda_timer.h"

#include <dlfcn.h>
#include <math.h>

enum { CAPTURE_MODE_RELAXED = 2, NOT_READY = 600 };

struct hs_cuda {
    int (*retain_context)(void **context, int device);
    int (*release_context)(int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*is_capturing)(void *stream, int *status);
    int (*exchange_capture_mode)(int *mode);
    int (*create_event)(void **event, unsigned flags);
    int (*destroy_event)(void *event);
    int (*record_event)(void *event, void *stream);
    int (*elapsed_ms)(float *ms, void *from, void *to);

    void *library, *context;
    int device;
    /* A ring. The oldest mark is the one that the next is measured from. */
    struct {
        void *event;
        int64_t host_ns;
    } marks[HS_MARKS_IN_FLIGHT];
    size_t oldest, len;
};

static bool find_functions(struct hs_cuda *c) {
#define FIND(field, name) (c->field = (__typeof__(c->field))dlsym(c->library, name))
    return FIND(retain_context, "cuDevicePrimaryCtxRetain") &&
           FIND(release_context, "cuDevicePrimaryCtxRelease_v2") &&
           FIND(push_context, "cuCtxPushCurrent_v2") && FIND(pop_context, "cuCtxPopCurrent_v2") &&
           FIND(is_capturing, "cuStreamIsCapturing") &&
           FIND(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode") &&
           FIND(create_event, "cuEventCreate") && FIND(destroy_event, "cuEventDestroy_v2") &&
           FIND(record_event, "cuEventRecord") && FIND(elapsed_ms, "cuEventElapsedTime");
}

bool hs_device_clock_open(hs_device_clock *clock, int device, hs_log *log) {
    struct hs_cuda *c = calloc(1, sizeof *c);
    if (c && (c->library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) && find_functions(c) &&
        c->retain_context(&c->context, c->device = device) == 0) {
        *clock = (hs_device_clock){.cuda = c, .log = log, .pending = {.type = HS_RECORD_LAGS}};
        return true;
    }
    if (c && c->library)
        dlclose(c->library);
    free(c);
    return false;
}

static void flush(hs_device_clock *clock) {
    if (clock->pending.kind)
        hs_log_append(clock->log, &clock->pending);
    clock->pending = (hs_record){.type = HS_RECORD_LAGS};
}

static void log_lag(hs_device_clock *clock, int64_t host_ns) {
    hs_record *record = &clock->pending;
    if (record->kind == HS_LAGS_IN_RECORD || host_ns - record->lags.first_ns > UINT32_MAX)
        flush(clock);
    uint32_t lag_us = (uint32_t)(int32_t)(clock->lag_ns / HS_US);
    if (record->kind++) {
        record->lags.later[record->kind - 2].after_ns = (uint32_t)(host_ns - record->lags.first_ns);
        record->lags.later[record->kind - 2].lag_us = lag_us;
    } else {
        record->lags.first_ns = host_ns;
        record->id = lag_us;
    }
}

void hs_device_clock_poll(hs_device_clock *clock) {
    struct hs_cuda *c = clock->cuda;
    if (!c || c->push_context(c->context) != 0)
        return;
    /* Otherwise, asking about an event would spoil a graph that another stream is capturing. */
    int mode = CAPTURE_MODE_RELAXED;
    bool relaxed = c->exchange_capture_mode(&mode) == 0;
    for (; relaxed && c->len > 1; c->len--) {
        size_t from = c->oldest, to = (from + 1) % HS_MARKS_IN_FLIGHT;
        float ms = 0;
        int status = c->elapsed_ms(&ms, c->marks[from].event, c->marks[to].event);
        if (status == NOT_READY)
            break;
        if (status == 0) {
            clock->lag_ns +=
                llround((double)ms * (double)HS_MS) - (c->marks[to].host_ns - c->marks[from].host_ns);
            log_lag(clock, c->marks[to].host_ns);
        }
        c->oldest = to;
    }
    if (relaxed)
        c->exchange_capture_mode(&mode);
    c->pop_context(&(void *){NULL});
}

void hs_device_clock_mark(hs_device_clock *clock, int64_t host_ns) {
    struct hs_cuda *c = clock->cuda;
    if (c && c->len >= HS_MARKS_IN_FLIGHT / 2) /* Evaluation ends no step, so nobody else may poll. */
        hs_device_clock_poll(clock);
    if (!c || c->len == HS_MARKS_IN_FLIGHT || c->push_context(c->context) != 0)
        return;
    size_t next = (c->oldest + c->len) % HS_MARKS_IN_FLIGHT;
    int capturing = 0;
    if (c->is_capturing(clock->stream, &capturing) == 0 && !capturing &&
        (c->marks[next].event || c->create_event(&c->marks[next].event, 0) == 0) &&
        c->record_event(c->marks[next].event, clock->stream) == 0) {
        c->marks[next].host_ns = host_ns;
        c->len++;
    }
    c->pop_context(&(void *){NULL});
}

void hs_device_clock_close(hs_device_clock *clock, bool owns_events) {
    struct hs_cuda *c = clock->cuda;
    if (c && owns_events) {
        hs_device_clock_poll(clock);
        flush(clock);
        for (size_t i = 0; i < HS_MARKS_IN_FLIGHT; i++)
            if (c->marks[i].event)
                c->destroy_event(c->marks[i].event);
        c->release_context(c->device);
        dlclose(c->library);
    }
    free(c);
    *clock = (hs_device_clock){0};
}
