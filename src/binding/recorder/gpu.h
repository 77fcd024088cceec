/* gpu.h: what the recorder does for a job on a GPU. Both functions return 0 or -1. */
#pragma once

#include "binding/recorder/state.h"

/* Logs the allocator's gauges and the queue delays at the end of a step. Opens the CUDA timer when the job is
 * first seen to use a GPU. */
int hs_gpu_sample_step(int64_t end_ns);
/* Under --nvtx, has the session mark the present step and phase as NVTX ranges. */
int hs_gpu_show_phase(void);
