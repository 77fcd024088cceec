/* Stands in for libcuda.so.1: one stream, which works through what launch() queues while the host runs on. It
 * has no function that waits, so code that needed one would not load. It counts the calls that a real driver
 * would hold against the caller. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { SUCCESS, OUT_OF_MEMORY = 2, NOT_READY = 600, DEVICE = 1, STREAM = 77, RELAXED = 2 };

int misuses, live_events, live_contexts, capturing;
static double busy_until_ms;
static int context, pushed, capture_mode;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Returns how many milliseconds of work are queued. */
int launch(int ms) {
    double start_ms = now_ms();
    busy_until_ms = (busy_until_ms > start_ms ? busy_until_ms : start_ms) + ms;
    return (int)(busy_until_ms - start_ms);
}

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
    return expect(device == DEVICE && live_contexts-- && !pushed && !capture_mode);
}

int cuCtxPushCurrent_v2(const void *which) {
    pushed++;
    return expect(which == &context);
}

int cuCtxPopCurrent_v2(void **out) {
    *out = &context;
    return expect(pushed--);
}

int cuStreamIsCapturing(const void *stream, int *status) {
    *status = capturing;
    return expect(pushed && (uintptr_t)stream == STREAM);
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return SUCCESS;
}

int cuEventCreate(double **event, unsigned flags) {
    live_events++;
    return (*event = calloc(1, sizeof **event)) ? expect(pushed && !flags) : OUT_OF_MEMORY;
}

int cuEventDestroy_v2(double *event) {
    free(event);
    return expect(live_events--);
}

int cuEventRecord(double *event, const void *stream) {
    launch(0);
    *event = busy_until_ms;
    return expect(pushed && !capturing && (uintptr_t)stream == STREAM);
}

int cuEventElapsedTime(float *ms, const double *from, const double *to) {
    *ms = (float)(*to - *from);
    return *to > now_ms() ? NOT_READY
                          : expect(*from > 0 && *to > 0 && (!capturing || capture_mode == RELAXED));
}
