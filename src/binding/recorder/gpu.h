/* gpu.h: what the recorder does for a job on a GPU. The functions that return an int return 0 or -1. */
#pragma once

#include "binding/recorder/state.h"

/* Logs the queue delays at the end of a step, and at some steps the allocator's gauges. Opens the CUDA timer
 * when the job is first seen to use a GPU. */
int hs_gpu_sample_step(int64_t end_ns);
/* Moves the CUDA timer to the stream that is current now. */
int hs_gpu_follow_stream(void);
/* Whether the first window, which is due at the end of this step, should wait for another step. */
bool hs_gpu_postpones_window(int64_t end_ns);
/* Under --nvtx, has the session mark the present step and phase as NVTX ranges. */
int hs_gpu_show_phase(void);

/* Adds poll_gpu() and log_gpu_totals() to the module. */
int hs_gpu_register(PyObject *module);
