/* cuda.c: a fake libcuda.so.1 with one device and one stream. launch() queues simulated work, which finishes
 * in real time while the host runs on. An event is the time at which the stream reaches it.
 *
 * The fake has no function that synchronises, so code that needs one fails to load. Calls that a real driver
 * would reject are counted in `misuses`. Tests read and set the exported variables through ctypes. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { SUCCESS, OUT_OF_MEMORY = 2, NOT_READY = 600, DEVICE = 1, STREAM = 77, RELAXED = 2 };

int misuses, live_events, live_contexts, capturing;
static double busy_until_ms;
static int context, context_depth, capture_mode;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Queues `ms` of work, and returns how many milliseconds of work are queued in all. */
int launch(int ms) {
    double start_ms = now_ms();
    busy_until_ms = (busy_until_ms > start_ms ? busy_until_ms : start_ms) + ms;
    return (int)(busy_until_ms - start_ms);
}

/* Counts a misuse unless `condition` holds. The call succeeds either way. */
static int expect(int condition) {
    misuses += !condition;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **out, int device) {
    *out = &context;
    live_contexts++;
    return expect(device == DEVICE);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    if (device != DEVICE)
        return expect(0);
    live_contexts--;
    return expect(live_contexts >= 0 && !context_depth && !capture_mode);
}

int cuCtxPushCurrent_v2(const void *which) {
    context_depth++;
    return expect(which == &context);
}

int cuCtxPopCurrent_v2(void **out) {
    *out = &context;
    context_depth--;
    return expect(context_depth >= 0);
}

int cuStreamIsCapturing(const void *stream, int *status) {
    *status = capturing;
    return expect(context_depth && (uintptr_t)stream == STREAM);
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return SUCCESS;
}

int cuEventCreate(double **event, unsigned flags) {
    live_events++;
    *event = calloc(1, sizeof **event);
    return *event ? expect(context_depth && !flags) : OUT_OF_MEMORY;
}

int cuEventDestroy_v2(double *event) {
    free(event);
    live_events--;
    return expect(live_events >= 0);
}

int cuEventRecord(double *event, const void *stream) {
    launch(0);
    *event = busy_until_ms;
    return expect(context_depth && !capturing && (uintptr_t)stream == STREAM);
}

int cuEventElapsedTime(float *ms, const double *from, const double *to) {
    *ms = (float)(*to - *from);
    if (*to > now_ms())
        return NOT_READY;
    return expect(*from > 0 && *to > 0 && (!capturing || capture_mode == RELAXED));
}
