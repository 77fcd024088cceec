/* peak_flops.h: measures how fast this machine's cores can multiply and add. */
#pragma once

#include "base/base.h"

/* The float32 FLOP/s of one core, while up to HS_MAX_THREADS do the same. It takes about 10 ms. */
int64_t hs_measure_peak_flops(void);
