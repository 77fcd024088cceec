/* activity.h: CUPTI's activity records, from which Kineto makes the GPU's part of a trace.
 *
 * $SIMULATED_CUPTI_TAKEN   Another profiler has CUPTI, so nothing is recorded.
 * $SIMULATED_CUPTI_US      What each launch costs more from CUPTI's first use on, tracing or not. */
#pragma once

#include "device.h"

typedef enum { WAIT_FOR_EVENT, WAIT_FOR_STREAM, WAIT_FOR_DEVICE } wait_kind;

void activity_record_call(const api_call *call);
void activity_record_work(const api_call *call, cudaStream_t stream, const work *item, int64_t start_ns);
/* `stream` may be NULL. */
void activity_record_wait(const api_call *call, wait_kind kind, cudaStream_t stream);
/* Spins for CUPTI's cost of one launch. */
void activity_slow_launch(void);
