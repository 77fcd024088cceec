/* nvml.c: calls NVML through dlsym. The names, numbers and struct layouts are from NVIDIA's nvml.h,
 * version 13. That header's macros add suffixes such as _v2 to function names; a name with no suffix is the
 * oldest form. */
#include "system/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

enum { SUCCESS = 0, ARRAY_TOO_SHORT = 7, NO_SUCH_FUNCTION = 13, NO_GPU = 28 };
enum { DIE_SENSOR = 0, SM_CLOCK = 1 };

const char *const hs_throttle_names[HS_THROTTLES] = {
    [1] = "application-clocks", [2] = "power-cap",        [3] = "hardware-slowdown",
    [5] = "software-thermal",   [6] = "hardware-thermal", [7] = "power-brake",
};

/* Calls the NVML function `name`, whose parameters have `types`. A driver may lack any function. */
#define CALL(gpus, name, types, ...)                                                          \
    (dlsym((gpus)->library, name) ? ((int(*) types)dlsym((gpus)->library, name))(__VA_ARGS__) \
                                  : NO_SUCH_FUNCTION)
/* The first field of a versioned struct, as NVML_STRUCT_VERSION computes it. */
#define STRUCT_VERSION(value, version) ((unsigned)sizeof(value) | (version) << 24)

static bool query(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, void *result) {
    return CALL(gpus, name, (void *, void *), gpu->handle, result) == SUCCESS;
}

static int64_t query_number(const hs_gpus *gpus, const hs_gpu *gpu, const char *name) {
    unsigned numbers[2]; /* nvmlDeviceGetUtilizationRates writes two numbers. */
    return query(gpus, gpu, name, numbers) ? numbers[0] : HS_UNKNOWN;
}

/* For a function that also takes a selector, such as which sensor or which clock. */
static int64_t query_selected(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, unsigned which) {
    unsigned number = 0;
    int status = CALL(gpus, name, (void *, unsigned, unsigned *), gpu->handle, which, &number);
    return status == SUCCESS ? number : HS_UNKNOWN;
}

static void query_text(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, char *text, unsigned size) {
    if (CALL(gpus, name, (void *, char *, unsigned), gpu->handle, text, size - 1) != SUCCESS)
        *text = '\0';
}

/* Prefers v2, because v1 counts the memory that the driver reserves as used. */
static void read_memory(const hs_gpus *gpus, hs_gpu *gpu) {
    struct {
        unsigned version;
        int64_t total, reserved, free, used;
    } v2 = {STRUCT_VERSION(v2, 2U)};
    struct {
        int64_t total, free, used;
    } v1;
    if (query(gpus, gpu, "nvmlDeviceGetMemoryInfo_v2", &v2)) {
        gpu->memory_bytes = v2.total;
        gpu->used_bytes = v2.used;
    } else if (query(gpus, gpu, "nvmlDeviceGetMemoryInfo", &v1)) {
        gpu->memory_bytes = v1.total;
        gpu->used_bytes = v1.used;
    } else {
        gpu->memory_bytes = HS_UNKNOWN;
        gpu->used_bytes = HS_UNKNOWN;
    }
}

static int64_t read_celsius(const hs_gpus *gpus, const hs_gpu *gpu) {
    struct {
        unsigned version, sensor;
        int degrees;
    } reading = {STRUCT_VERSION(reading, 1U), DIE_SENSOR};
    return query(gpus, gpu, "nvmlDeviceGetTemperatureV", &reading)
               ? reading.degrees
               : query_selected(gpus, gpu, "nvmlDeviceGetTemperature", DIE_SENSOR);
}

static int64_t read_throttles(const hs_gpus *gpus, const hs_gpu *gpu) {
    int64_t reasons, named = 0;
    if (!query(gpus, gpu, "nvmlDeviceGetCurrentClocksEventReasons", &reasons) &&
        !query(gpus, gpu, "nvmlDeviceGetCurrentClocksThrottleReasons", &reasons))
        return HS_UNKNOWN;
    for (int bit = 0; bit < HS_THROTTLES; bit++)
        if (hs_throttle_names[bit])
            named |= reasons & 1 << bit;
    return named;
}

/* The fields with which every version of nvmlProcessInfo_t begins. */
typedef struct {
    unsigned pid;
    int64_t bytes; /* -1 for unknown. */
} process_entry;

enum { V2_ENTRY_BYTES = 24, MAX_ENTRY_BYTES = 32 };

/* Returns the name of the newest function that lists a GPU's processes, and the size of the entries it
 * writes. */
static const char *choose_process_function(const hs_gpus *gpus, size_t *entry_bytes) {
    static const char v3[] = "nvmlDeviceGetComputeRunningProcesses_v3";
    static const char v2[] = "nvmlDeviceGetComputeRunningProcesses_v2";
    if (dlsym(gpus->library, v3)) {
        /* Some drivers of the 535 series write longer entries than the header says. They are the only ones
         * that have the first of these functions and lack the second. */
        bool overlong = dlsym(gpus->library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                        !dlsym(gpus->library, "nvmlDeviceGetRunningProcessDetailList");
        *entry_bytes = overlong ? MAX_ENTRY_BYTES : V2_ENTRY_BYTES;
        return v3;
    }
    if (dlsym(gpus->library, v2)) {
        *entry_bytes = V2_ENTRY_BYTES;
        return v2;
    }
    *entry_bytes = sizeof(process_entry);
    return "nvmlDeviceGetComputeRunningProcesses";
}

/* If the array is too short, NVML sets `count` to the length that it needs. Processes may start before the
 * next call, so each attempt adds spare entries. False if out of memory. */
static bool read_processes(const hs_gpus *gpus, hs_gpu *gpu) {
    enum { SPARE_ENTRIES = 32, MAX_ATTEMPTS = 3 };
    size_t entry_bytes;
    const char *function = choose_process_function(gpus, &entry_bytes);
    bool ok = true;
    unsigned count = 0;
    int status = ARRAY_TOO_SHORT;
    gpu->processes.len = 0;
    for (int attempt = 0; status == ARRAY_TOO_SHORT && attempt < MAX_ATTEMPTS; attempt++) {
        count += SPARE_ENTRIES;
        char *entries = calloc(count, MAX_ENTRY_BYTES);
        if (!entries)
            return false;
        status = CALL(gpus, function, (void *, unsigned *, void *), gpu->handle, &count, entries);
        for (size_t i = 0; ok && status == SUCCESS && i < count; i++) {
            process_entry entry;
            memcpy(&entry, entries + i * entry_bytes, sizeof entry);
            hs_gpu_process process = {(int)entry.pid, entry.bytes < 0 ? HS_UNKNOWN : entry.bytes};
            ok = hs_vec_push(&gpu->processes, process);
        }
        free(entries);
    }
    return ok;
}

bool hs_gpus_read(hs_gpus *gpus) {
    for (size_t i = 0; i < gpus->list.len; i++) {
        hs_gpu *gpu = &gpus->list.at[i];
        gpu->load_percent = query_number(gpus, gpu, "nvmlDeviceGetUtilizationRates");
        gpu->milliwatts = query_number(gpus, gpu, "nvmlDeviceGetPowerUsage");
        gpu->limit_milliwatts = query_number(gpus, gpu, "nvmlDeviceGetEnforcedPowerLimit");
        gpu->clock_mhz = query_selected(gpus, gpu, "nvmlDeviceGetClockInfo", SM_CLOCK);
        gpu->celsius = read_celsius(gpus, gpu);
        gpu->throttles = read_throttles(gpus, gpu);
        read_memory(gpus, gpu);
        if (!read_processes(gpus, gpu))
            return false;
    }
    return true;
}

/* On failure, records the reason (unless there is simply no GPU) and closes the library. */
static bool initialise(hs_gpus *gpus) {
    int status = CALL(gpus, "nvmlInit_v2", (void), );
    if (status == SUCCESS)
        return true;
    const char *(*describe)(int) = (const char *(*)(int))dlsym(gpus->library, "nvmlErrorString");
    if (status != NO_GPU)
        snprintf(gpus->error, sizeof gpus->error, "%s", describe ? describe(status) : "not NVML");
    dlclose(gpus->library);
    gpus->library = NULL;
    return false;
}

bool hs_gpus_open(hs_gpus *gpus) {
    /* The unversioned libnvidia-ml.so is missing on a machine that has only the driver. */
    *gpus = (hs_gpus){.library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE)};
    if (!gpus->library || !initialise(gpus))
        return true;
    unsigned count = 0;
    (void)CALL(gpus, "nvmlSystemGetDriverVersion", (char *, unsigned), gpus->driver, sizeof gpus->driver - 1);
    (void)CALL(gpus, "nvmlSystemGetCudaDriverVersion_v2", (int *), &gpus->cuda_version);
    (void)CALL(gpus, "nvmlDeviceGetCount_v2", (unsigned *), &count);
    for (unsigned index = 0; index < count; index++) {
        hs_gpu gpu = {.index = index};
        /* The count includes GPUs that this process has no permission to open. */
        if (CALL(gpus, "nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), index, &gpu.handle) != SUCCESS)
            continue;
        query_text(gpus, &gpu, "nvmlDeviceGetName", gpu.name, sizeof gpu.name);
        query_text(gpus, &gpu, "nvmlDeviceGetUUID", gpu.uuid, sizeof gpu.uuid);
        query_text(gpus, &gpu, "nvmlDeviceGetSerial", gpu.serial, sizeof gpu.serial);
        gpu.has_display = query_number(gpus, &gpu, "nvmlDeviceGetDisplayMode");
        gpu.drives_display = query_number(gpus, &gpu, "nvmlDeviceGetDisplayActive");
        if (!hs_vec_push(&gpus->list, gpu))
            return false;
    }
    return true;
}

void hs_gpus_close(hs_gpus *gpus) {
    for (size_t i = 0; i < gpus->list.len; i++)
        hs_vec_free(&gpus->list.at[i].processes);
    hs_vec_free(&gpus->list);
    if (gpus->library) {
        (void)CALL(gpus, "nvmlShutdown", (void), );
        dlclose(gpus->library);
    }
    *gpus = (hs_gpus){0};
}
