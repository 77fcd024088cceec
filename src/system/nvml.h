/* nvml.h: reads NVIDIA GPUs through the driver's management library (NVML), which is loaded at run time.
 * Opening can take a second, and a reading milliseconds, so keep both off the training thread. */
#pragma once

#include "base/vec.h"

/* A process that computes on a GPU. */
typedef struct {
    int pid;       /* In a container, older drivers give the pid on the host. */
    int64_t bytes; /* The GPU memory that it holds; HS_UNKNOWN under WSL. */
} hs_gpu_process;

/* A value that the GPU does not support, or that the user may not read, is HS_UNKNOWN or an empty string. */
typedef struct {
    /* Set by hs_gpus_open. */
    void *handle;
    unsigned index; /* NVML's index, which may differ from CUDA's. */
    char name[96], uuid[96], serial[32];
    int64_t has_display, drives_display; /* 1 or 0: a display is connected; a display is initialised. */

    /* Set by hs_gpus_read. */
    int64_t load_percent; /* The share of NVML's last sample period in which any kernel ran. */
    int64_t memory_bytes, used_bytes;
    int64_t celsius, milliwatts, limit_milliwatts, clock_mhz;
    int64_t throttles; /* Bit i is set if hs_throttle_names[i] applies. */
    HS_VEC(hs_gpu_process) processes;
} hs_gpu;

/* The reasons for reduced clocks, by NVML's bit number. The name is NULL for the reasons that are not
 * reported: idling, and the clock settings of other GPUs. */
enum { HS_THROTTLES = 8 };
extern const char *const hs_throttle_names[HS_THROTTLES];

typedef struct {
    void *library;    /* From dlopen; NULL if there is no usable driver. */
    char driver[80];  /* The driver's version. */
    char error[128];  /* Why an installed driver could not be used; else empty. */
    int cuda_version; /* The newest CUDA that the driver supports, as 1000 * major + 10 * minor; or 0. */
    HS_VEC(hs_gpu) list;
} hs_gpus;

/* Loads NVML and lists the GPUs. Without a driver or a GPU the list is empty. False only if out of memory;
 * call hs_gpus_close in either case. */
HS_MUST_USE bool hs_gpus_open(hs_gpus *gpus);
/* Updates each GPU's load, memory, temperature, power, clock and processes. False if out of memory. */
HS_MUST_USE bool hs_gpus_read(hs_gpus *gpus);
/* Frees the list and shuts NVML down. */
void hs_gpus_close(hs_gpus *gpus);
