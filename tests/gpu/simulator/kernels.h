/* kernels.h: launches a kernel whose work is unknown. Its length is estimated from its number of threads. */
#pragma once

#include "device.h"

/* `name` must last as long as the process, or be NULL. */
cudaError_t kernels_launch(const char *name, dim3 grid, dim3 block, cudaStream_t stream);
