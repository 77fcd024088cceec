/* cuda_timer.h: measures the GPU's queue delay, which is how far a stream runs behind the host. Each mark
 * puts a CUDA event on the stream, and a later poll logs the delay at the events that the GPU has passed.
 * Nothing here ever waits for the GPU.
 *
 * It calls the driver library that torch has loaded already. So it works with any CUDA build of torch, and
 * its errors do not become torch's. Zero-initialise it: a timer that is not open does nothing. */
#pragma once

#include "log/writer.h"

typedef struct {
    struct hs_cuda *cuda; /* NULL unless the timer is open. */
    void *stream;         /* The caller sets this. NULL is the default stream. */
    hs_log *log;
    int64_t delay_ns;             /* At the latest mark that was polled, relative to the first mark. */
    int64_t step_end_ns, step_ns; /* On the GPU's clock, for the latest step that it has finished; or 0. */
    hs_record unwritten;          /* Delays that are not in the log yet. Its `kind` counts them. */
} hs_cuda_timer;

/* Opens the timer on the device with this CUDA index, which torch must be using. Returns false if the driver
 * cannot be used. */
bool hs_cuda_timer_open(hs_cuda_timer *timer, int device, hs_log *log);
/* Puts an event on the stream, for the host's time `host_ns`. Does nothing while the stream is being captured
 * into a graph, or while the GPU is too many marks behind. */
void hs_cuda_timer_mark(hs_cuda_timer *timer, int64_t host_ns);
/* Logs the delay at each mark that the GPU has passed. */
void hs_cuda_timer_poll(hs_cuda_timer *timer);
/* Takes the latest mark for the end of a step, and polls. */
void hs_cuda_timer_end_step(hs_cuda_timer *timer);
/* How many marks the GPU had not passed at the latest poll, or have been made since. */
size_t hs_cuda_timer_pending(const hs_cuda_timer *timer);
/* Writes the delays that wait for a record to fill. */
void hs_cuda_timer_flush(hs_cuda_timer *timer);
/* Polls a last time and frees the events. A forked child must not touch the driver, and passes `owns_events`
 * false. */
void hs_cuda_timer_close(hs_cuda_timer *timer, bool owns_events);
