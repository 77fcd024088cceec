/* cuda_timer.h: how far a GPU's stream runs behind the host. Each mark puts a CUDA event on the stream, and
 * a later poll logs the lag of those that the GPU has passed. Nothing here ever waits for the GPU.
 *
 * It calls the driver's library, which torch has loaded already; so it works with any build of torch for
 * CUDA, and its errors are not torch's. Zero-initialise it: a clock that is not open does nothing. */
#pragma once

#include "log/writer.h"

enum { HS_MARKS_IN_FLIGHT = 1024 };

typedef struct {
    struct hs_cuda *cuda; /* NULL unless it is open. */
    void *stream;         /* The caller's to set. NULL is the default stream. */
    hs_log *log;
    int64_t lag_ns;
    hs_record pending; /* Its `kind` counts the lags in it. */
} hs_device_clock;

/* False if the driver cannot be used. `device` is CUDA's index, and torch must be using that device. */
bool hs_device_clock_open(hs_device_clock *clock, int device, hs_log *log);
/* Is skipped while the stream is being captured into a graph, or when the GPU is too many marks behind. */
void hs_device_clock_mark(hs_device_clock *clock, int64_t host_ns);
void hs_device_clock_poll(hs_device_clock *clock);
/* A forked child must not touch the driver, and passes `owns_events` false. */
void hs_device_clock_close(hs_device_clock *clock, bool owns_events);
