/* nvml.c: a fake libnvidia-ml.so.1 with three GPUs. GPU 0 is busy, GPU 1 denies access, and GPU 2 supports
 * almost no query. GPU 0 lists 40 unrelated processes, and the pid in the file that $FAKE_NVML_PID names.
 *
 *   -DOLD       lacks the newer form of every function that has two
 *   -DOVERLONG  writes 32 bytes for a process, as some 535 drivers do
 *   -DBROKEN    cannot start */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS,
    UNSUPPORTED = 3,
    NO_PERMISSION,
    TOO_SHORT = 7,
    MISMATCH = 18,
    WRONG_VERSION = 25,
    OTHER_PROCESSES = 40
};
typedef unsigned long long u64;
#define GIB ((u64)1 << 30)

static char devices[3];

/* Defines a query that gives these values for GPU 0, and is unsupported for the others. */
#define BUSY_GPU_QUERY(name, type, ...)                   \
    int name(const char *device, type *out) {             \
        const type answer[] = {__VA_ARGS__};              \
        if (device == devices)                            \
            memcpy(out, answer, sizeof answer);           \
        return device == devices ? SUCCESS : UNSUPPORTED; \
    }

int nvmlInit_v2(void) {
#ifdef BROKEN
    return MISMATCH;
#else
    return SUCCESS;
#endif
}

int nvmlInitWithFlags(unsigned flags) {
    return flags ? UNSUPPORTED : nvmlInit_v2();
}

int nvmlShutdown(void) {
    return SUCCESS;
}

const char *nvmlErrorString(int status) {
    return status == MISMATCH ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    return snprintf(text, size, "570.86.15") > 0 ? SUCCESS : TOO_SHORT;
}

int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    *version = 12080;
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = sizeof devices;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, char **device) {
    *device = devices + index;
    return index == 1 ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetName(const char *device, char *text, unsigned size) {
    const char *name = device == devices ? "Stand-in H100" : "Bare \033[2J GPU";
    return snprintf(text, size, "%s", name) > 0 ? SUCCESS : TOO_SHORT;
}

int nvmlDeviceGetUUID(const char *device, char *text, unsigned size) {
    return snprintf(text, size, "GPU-0000000%d", (int)(device - devices)) > 0 ? SUCCESS : TOO_SHORT;
}

int nvmlDeviceGetSerial(const char *device, char *text, unsigned size) {
    return device == devices && snprintf(text, size, "1650000000001") > 0 ? SUCCESS : UNSUPPORTED;
}

BUSY_GPU_QUERY(nvmlDeviceGetDisplayMode, int, 1)
BUSY_GPU_QUERY(nvmlDeviceGetDisplayActive, int, 0)
BUSY_GPU_QUERY(nvmlDeviceGetUtilizationRates, unsigned, 87, 33)
BUSY_GPU_QUERY(nvmlDeviceGetMemoryInfo, u64, 80 * GIB, 49 * GIB, 31 * GIB)
BUSY_GPU_QUERY(nvmlDeviceGetPowerUsage, unsigned, 412500)
BUSY_GPU_QUERY(nvmlDeviceGetEnforcedPowerLimit, unsigned, 700000)

int nvmlDeviceGetClockInfo(const char *device, unsigned clock, unsigned *mhz) {
    *mhz = 1000 + 100 * clock;
    return device == devices ? SUCCESS : UNSUPPORTED;
}

/* Each entry has the pid at byte 0 and the used memory at byte 8. Every other byte is 0xff. */
static int list_processes(const char *device, unsigned *count, char *entries, size_t entry_bytes) {
    if (device != devices)
        return UNSUPPORTED;
    unsigned capacity = *count;
    *count = OTHER_PROCESSES + 1;
    if (*count > capacity)
        return TOO_SHORT;
    char line[32] = "";
    const char *path = getenv("FAKE_NVML_PID");
    FILE *file = path ? fopen(path, "r") : NULL;
    unsigned job_pid = file && fgets(line, sizeof line, file) ? (unsigned)strtoul(line, NULL, 10) : 1;
    if (file)
        fclose(file);
    memset(entries, 0xff, *count * entry_bytes);
    for (unsigned i = 0; i < *count; i++) {
        memcpy(entries + i * entry_bytes, &(unsigned){i ? 5000000 + i : job_pid}, sizeof(unsigned));
        if (i != OTHER_PROCESSES) /* The last one's memory stays 0xff..., which means unknown. */
            memcpy(entries + i * entry_bytes + 8, &(u64){i ? i << 20 : 29 * GIB}, sizeof(u64));
    }
    return SUCCESS;
}

#ifdef OLD

BUSY_GPU_QUERY(nvmlDeviceGetCurrentClocksThrottleReasons, u64, 0x1 | 0x40)

int nvmlDeviceGetTemperature(const char *device, unsigned sensor, unsigned *degrees) {
    *degrees = 83;
    return device == devices && !sensor ? SUCCESS : UNSUPPORTED;
}

int nvmlDeviceGetComputeRunningProcesses(const char *device, unsigned *count, char *entries) {
    return list_processes(device, count, entries, 16);
}

#else

BUSY_GPU_QUERY(nvmlDeviceGetCurrentClocksEventReasons, u64, 0x4 | 0x20 | 0x100)

int nvmlDeviceGetMemoryInfo_v2(const char *device, u64 *out) {
    memcpy(out + 1, (u64[]){80 * GIB, GIB, 49 * GIB, 30 * GIB}, 4 * sizeof(u64));
    if (device != devices)
        return UNSUPPORTED;
    return (unsigned)*out == 0x02000028 ? SUCCESS : WRONG_VERSION;
}

int nvmlDeviceGetTemperatureV(const char *device, unsigned *out) {
    out[2] = 71;
    if (device != devices)
        return UNSUPPORTED;
    return out[0] == 0x0100000C && !out[1] ? SUCCESS : WRONG_VERSION;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const char *device, unsigned *count, char *entries) {
#ifdef OVERLONG
    return list_processes(device, count, entries, 32);
#else
    return list_processes(device, count, entries, 24);
#endif
}

BUSY_GPU_QUERY(nvmlDeviceGetConfComputeMemSizeInfo, u64, 0, 0)
#ifndef OVERLONG
BUSY_GPU_QUERY(nvmlDeviceGetRunningProcessDetailList, u64, 0)
#endif

#endif
