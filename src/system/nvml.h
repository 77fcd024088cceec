/* nvml.h: NVIDIA GPUs, through the driver's management library, which is loaded at run time. Opening can take
 * a second, and a reading milliseconds, so keep both off a training thread. */
#pragma once

#include "base/vec.h"

typedef struct {
    int pid;       /* In a container, older drivers give the host's. */
    int64_t bytes; /* HS_UNKNOWN under WSL. */
} hs_gpu_process;

/* What a GPU does not support, or does not let us see, is HS_UNKNOWN or an empty text. */
typedef struct {
    void *handle;
    unsigned index; /* NVML's, which need not be CUDA's. */
    char name[96], uuid[96], serial[32];
    int64_t has_display, drives_display; /* 1 or 0. */
    int64_t load_percent;                /* The share of the last moment in which any kernel ran. */
    int64_t memory_bytes, used_bytes;
    int64_t celsius, milliwatts, limit_milliwatts, clock_mhz;
    int64_t throttles; /* One bit for each of hs_throttle_names. */
    HS_VEC(hs_gpu_process) processes;
} hs_gpu;

/* Why clocks are held down. Idling, and the settings of other GPUs or a display, have no name: NULL. */
enum { HS_THROTTLES = 8 };
extern const char *const hs_throttle_names[HS_THROTTLES];

typedef struct {
    void *library; /* NULL if there is no driver. */
    char driver[80];
    char trouble[128]; /* Why a driver that is installed could not be used. */
    int cuda_version;  /* The newest that the driver runs: 1000 * major + 10 * minor; or 0. */
    HS_VEC(hs_gpu) list;
} hs_gpus;

/* Having no GPU is no failure; both are false for lack of memory alone. Close it in any case. */
HS_MUST_USE bool hs_gpus_open(hs_gpus *gpus);
HS_MUST_USE bool hs_gpus_read(hs_gpus *gpus);
void hs_gpus_close(hs_gpus *gpus);
