/* device_memory.h: allocations and copies. Device memory is host memory that is mapped but seldom touched, so
 * a job can hold tens of gigabytes.
 *
 * Kernels compute nothing, so by default every tensor reads as zeros: a large copy carries no data, and what
 * a small one brought is zeroed at the next kernel. After simulator_keep_values(), all data is carried and
 * stays. */
#pragma once

#include "device.h"

/* Copies data into device memory at once. */
void memory_write(void *target, const void *source, size_t bytes);
/* Zeroes what small copies have written, unless values are kept. */
void memory_forget_values(void);
/* Completes the copies to the host whose time has come. Until then their targets hold NaN. */
void memory_deliver_copies(void);

/* For tests. */
void simulator_keep_values(void);
