#include "record/cuda_timer.h"

#include <dlfcn.h>
#include <math.h>

enum { MAX_MARKS = 1024 };
/* From cuda.h. */
enum { CUDA_SUCCESS = 0, CUDA_ERROR_NOT_READY = 600, CU_STREAM_CAPTURE_MODE_RELAXED = 2 };

typedef struct {
    void *event; /* Created on first use, and then reused. */
    int64_t host_ns;
    bool ends_step;
} mark;

struct hs_cuda {
    /* The driver's functions. Each returns a CUresult. */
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
    /* A ring buffer. The oldest mark has been logged, and stays so that the next can be measured from it. */
    mark marks[MAX_MARKS];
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
#undef FIND
}

bool hs_cuda_timer_open(hs_cuda_timer *timer, int device, hs_log *log) {
    assert(!timer->cuda);
    struct hs_cuda *c = calloc(1, sizeof *c);
    if (!c)
        return false;
    c->device = device;
    c->library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (c->library && find_functions(c) && c->retain_context(&c->context, device) == CUDA_SUCCESS) {
        *timer = (hs_cuda_timer){.cuda = c, .log = log, .unwritten = {.type = HS_RECORD_QUEUE_DELAYS}};
        return true;
    }
    if (c->library)
        dlclose(c->library);
    free(c);
    return false;
}

static void pop_context(struct hs_cuda *c) {
    void *popped = NULL;
    c->pop_context(&popped);
}

void hs_cuda_timer_flush(hs_cuda_timer *timer) {
    if (timer->unwritten.kind)
        hs_log_append(timer->log, &timer->unwritten);
    timer->unwritten = (hs_record){.type = HS_RECORD_QUEUE_DELAYS};
}

/* Adds the present delay to the unwritten record, after flushing that if the delay does not fit. */
static void log_delay(hs_cuda_timer *timer, int64_t host_ns) {
    hs_record *record = &timer->unwritten;
    if (record->kind == HS_DELAYS_PER_RECORD || host_ns - record->queue_delays.first_ns > UINT32_MAX)
        hs_cuda_timer_flush(timer);
    uint32_t delay_us = (uint32_t)(int32_t)(timer->delay_ns / HS_US);
    if (record->kind == 0) {
        record->queue_delays.first_ns = host_ns;
        record->id = delay_us;
    } else {
        record->queue_delays.later[record->kind - 1].after_ns =
            (uint32_t)(host_ns - record->queue_delays.first_ns);
        record->queue_delays.later[record->kind - 1].delay_us = delay_us;
    }
    record->kind++;
}

static void pass_step_end(hs_cuda_timer *timer, int64_t gpu_ns) {
    if (timer->step_end_ns)
        timer->step_ns = gpu_ns - timer->step_end_ns;
    timer->step_end_ns = gpu_ns;
}

/* Between two marks, the delay grows by the GPU's elapsed time less the host's. */
static void log_passed_marks(hs_cuda_timer *timer) {
    struct hs_cuda *c = timer->cuda;
    while (c->len > 1) {
        size_t next = (c->oldest + 1) % MAX_MARKS;
        const mark *from = &c->marks[c->oldest], *to = &c->marks[next];
        float gpu_ms = 0;
        int status = c->elapsed_ms(&gpu_ms, from->event, to->event);
        if (status == CUDA_ERROR_NOT_READY)
            return;
        if (status == CUDA_SUCCESS) {
            timer->delay_ns += llround((double)gpu_ms * (double)HS_MS) - (to->host_ns - from->host_ns);
            log_delay(timer, to->host_ns);
            if (to->ends_step)
                pass_step_end(timer, to->host_ns + timer->delay_ns);
        }
        c->oldest = next;
        c->len--;
    }
}

void hs_cuda_timer_poll(hs_cuda_timer *timer) {
    struct hs_cuda *c = timer->cuda;
    if (!c || c->push_context(c->context) != CUDA_SUCCESS)
        return;
    /* In any other mode, querying an event would invalidate a graph that another stream is capturing. */
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (c->exchange_capture_mode(&mode) == CUDA_SUCCESS) {
        log_passed_marks(timer);
        c->exchange_capture_mode(&mode);
    }
    pop_context(c);
}

void hs_cuda_timer_end_step(hs_cuda_timer *timer) {
    struct hs_cuda *c = timer->cuda;
    if (c && c->len)
        c->marks[(c->oldest + c->len - 1) % MAX_MARKS].ends_step = true;
    hs_cuda_timer_poll(timer);
}

size_t hs_cuda_timer_pending(const hs_cuda_timer *timer) {
    return timer->cuda && timer->cuda->len ? timer->cuda->len - 1 : 0;
}

/* Records the mark's event on the stream, unless the stream is being captured. Returns whether it did. */
static bool record_mark(struct hs_cuda *c, mark *m, void *stream) {
    int capturing = 0;
    if (c->is_capturing(stream, &capturing) != CUDA_SUCCESS || capturing)
        return false;
    if (!m->event && c->create_event(&m->event, 0) != CUDA_SUCCESS)
        return false;
    return c->record_event(m->event, stream) == CUDA_SUCCESS;
}

void hs_cuda_timer_mark(hs_cuda_timer *timer, int64_t host_ns) {
    struct hs_cuda *c = timer->cuda;
    if (!c)
        return;
    if (c->len >= MAX_MARKS / 2) /* The caller polls at the end of a step, but evaluation ends none. */
        hs_cuda_timer_poll(timer);
    if (c->len == MAX_MARKS || c->push_context(c->context) != CUDA_SUCCESS)
        return;
    mark *next = &c->marks[(c->oldest + c->len) % MAX_MARKS];
    if (record_mark(c, next, timer->stream)) {
        next->host_ns = host_ns;
        next->ends_step = false;
        c->len++;
    }
    pop_context(c);
}

void hs_cuda_timer_close(hs_cuda_timer *timer, bool owns_events) {
    struct hs_cuda *c = timer->cuda;
    if (c && owns_events) {
        hs_cuda_timer_poll(timer);
        hs_cuda_timer_flush(timer);
        for (size_t i = 0; i < MAX_MARKS; i++)
            if (c->marks[i].event)
                c->destroy_event(c->marks[i].event);
        c->release_context(c->device);
        dlclose(c->library);
    }
    free(c);
    *timer = (hs_cuda_timer){0};
}
