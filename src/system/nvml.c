/* The names, numbers and layouts are those of nvml.h, version 13. The header's macros add the suffixes, and a
 * bare name is the oldest form of a function. */
#include "system/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

enum { SUCCESS = 0, ARRAY_TOO_SHORT = 7, NO_SUCH_FUNCTION = 13, NO_GPU = 28 };
enum { DIE_SENSOR = 0, SM_CLOCK = 1 };

const char *const hs_throttle_names[HS_THROTTLES] = {
    [1] = "application-clocks", [2] = "power-cap",        [3] = "hardware-slowdown",
    [5] = "software-thermal",   [6] = "hardware-thermal", [7] = "power-brake",
};

/* Calls a function that has these parameter types. A driver may lack any of them. */
#define CALL(gpus, name, types, ...)                                                          \
    (dlsym((gpus)->library, name) ? ((int(*) types)dlsym((gpus)->library, name))(__VA_ARGS__) \
                                  : NO_SUCH_FUNCTION)
#define VERSION_WORD(value, version) ((unsigned)sizeof(value) | (version) << 24)

static bool ask(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, void *answer) {
    return CALL(gpus, name, (void *, void *), gpu->handle, answer) == SUCCESS;
}

static int64_t ask_number(const hs_gpus *gpus, const hs_gpu *gpu, const char *name) {
    unsigned numbers[2]; /* The load comes with a second one. */
    return ask(gpus, gpu, name, numbers) ? numbers[0] : HS_UNKNOWN;
}

static int64_t ask_number_of(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, unsigned which) {
    unsigned number = 0;
    return CALL(gpus, name, (void *, unsigned, unsigned *), gpu->handle, which, &number) == SUCCESS
               ? number
               : HS_UNKNOWN;
}

static void ask_text(const hs_gpus *gpus, const hs_gpu *gpu, const char *name, char *text, unsigned size) {
    if (CALL(gpus, name, (void *, char *, unsigned), gpu->handle, text, size - 1) != SUCCESS)
        *text = '\0';
}

/* Only the second version leaves the driver's own reserve out of what is used. */
static void read_memory(const hs_gpus *gpus, hs_gpu *gpu) {
    struct {
        unsigned version;
        int64_t total, reserved, free, used;
    } second = {VERSION_WORD(second, 2U)};
    struct {
        int64_t total, free, used;
    } first;
    bool is_second = ask(gpus, gpu, "nvmlDeviceGetMemoryInfo_v2", &second),
         is_first = !is_second && ask(gpus, gpu, "nvmlDeviceGetMemoryInfo", &first);
    gpu->memory_bytes = is_second ? second.total : is_first ? first.total : HS_UNKNOWN;
    gpu->used_bytes = is_second ? second.used : is_first ? first.used : HS_UNKNOWN;
}

static int64_t read_celsius(const hs_gpus *gpus, const hs_gpu *gpu) {
    struct {
        unsigned version, sensor;
        int degrees;
    } reading = {VERSION_WORD(reading, 1U), DIE_SENSOR};
    return ask(gpus, gpu, "nvmlDeviceGetTemperatureV", &reading)
               ? reading.degrees
               : ask_number_of(gpus, gpu, "nvmlDeviceGetTemperature", DIE_SENSOR);
}

static int64_t read_throttles(const hs_gpus *gpus, const hs_gpu *gpu) {
    int64_t reasons, named = 0;
    if (!ask(gpus, gpu, "nvmlDeviceGetCurrentClocksEventReasons", &reasons) &&
        !ask(gpus, gpu, "nvmlDeviceGetCurrentClocksThrottleReasons", &reasons))
        return HS_UNKNOWN;
    for (int bit = 0; bit < HS_THROTTLES; bit++)
        named |= hs_throttle_names[bit] ? reasons & 1 << bit : 0;
    return named;
}

/* Every form of an entry begins with these, and some of the 535 drivers write longer ones than the header
 * says. Those are the drivers that have the first of these two functions and lack the second. */
typedef struct {
    unsigned pid;
    int64_t bytes; /* -1 for unknown. */
} entry;

enum { LONGEST_ENTRY_BYTES = 32 };

static const char *process_function(const hs_gpus *gpus, size_t *entry_bytes) {
    static const char *const names[] = {"nvmlDeviceGetComputeRunningProcesses_v3",
                                        "nvmlDeviceGetComputeRunningProcesses_v2"};
    bool overlong = dlsym(gpus->library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                    !dlsym(gpus->library, "nvmlDeviceGetRunningProcessDetailList");
    for (size_t i = 0; i < HS_COUNT(names); i++) {
        *entry_bytes = !i && overlong ? LONGEST_ENTRY_BYTES : 24;
        if (dlsym(gpus->library, names[i]))
            return names[i];
    }
    *entry_bytes = sizeof(entry);
    return "nvmlDeviceGetComputeRunningProcesses";
}

static bool read_processes(const hs_gpus *gpus, hs_gpu *gpu) {
    enum { SPARE = 32, TRIES = 3 }; /* More may start between two calls. */
    size_t entry_bytes;
    const char *function = process_function(gpus, &entry_bytes);
    bool ok = true;
    unsigned count = 0;
    gpu->processes.len = 0;
    for (int tries = 0, status = ARRAY_TOO_SHORT; ok && status == ARRAY_TOO_SHORT && tries < TRIES; tries++) {
        char *entries = calloc(count += SPARE, LONGEST_ENTRY_BYTES);
        if (!entries)
            return false;
        status = CALL(gpus, function, (void *, unsigned *, void *), gpu->handle, &count, entries);
        for (size_t i = 0; ok && status == SUCCESS && i < count; i++) {
            entry e;
            memcpy(&e, entries + i * entry_bytes, sizeof e);
            ok = hs_vec_push(&gpu->processes,
                             (hs_gpu_process){(int)e.pid, e.bytes < 0 ? HS_UNKNOWN : e.bytes});
        }
        free(entries);
    }
    return ok;
}

bool hs_gpus_read(hs_gpus *gpus) {
    for (size_t i = 0; i < gpus->list.len; i++) {
        hs_gpu *gpu = &gpus->list.at[i];
        gpu->load_percent = ask_number(gpus, gpu, "nvmlDeviceGetUtilizationRates");
        gpu->milliwatts = ask_number(gpus, gpu, "nvmlDeviceGetPowerUsage");
        gpu->limit_milliwatts = ask_number(gpus, gpu, "nvmlDeviceGetEnforcedPowerLimit");
        gpu->clock_mhz = ask_number_of(gpus, gpu, "nvmlDeviceGetClockInfo", SM_CLOCK);
        gpu->celsius = read_celsius(gpus, gpu);
        gpu->throttles = read_throttles(gpus, gpu);
        read_memory(gpus, gpu);
        if (!read_processes(gpus, gpu))
            return false;
    }
    return true;
}

static bool initialise(hs_gpus *gpus) {
    int status = CALL(gpus, "nvmlInit_v2", (void), );
    if (status == SUCCESS)
        return true;
    const char *(*describe)(int) = (const char *(*)(int))dlsym(gpus->library, "nvmlErrorString");
    if (status != NO_GPU)
        snprintf(gpus->trouble, sizeof gpus->trouble, "%s", describe ? describe(status) : "not NVML");
    dlclose(gpus->library);
    gpus->library = NULL;
    return false;
}

bool hs_gpus_open(hs_gpus *gpus) {
    /* A machine with the driver alone has no unversioned name. */
    *gpus = (hs_gpus){.library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE)};
    if (!gpus->library || !initialise(gpus))
        return true;
    unsigned count = 0;
    (void)CALL(gpus, "nvmlSystemGetDriverVersion", (char *, unsigned), gpus->driver, sizeof gpus->driver - 1);
    (void)CALL(gpus, "nvmlSystemGetCudaDriverVersion_v2", (int *), &gpus->cuda_version);
    (void)CALL(gpus, "nvmlDeviceGetCount_v2", (unsigned *), &count);
    for (unsigned index = 0; index < count; index++) {
        hs_gpu gpu = {.index = index};
        /* The count includes those that are not ours to open. */
        if (CALL(gpus, "nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), index, &gpu.handle) != SUCCESS)
            continue;
        ask_text(gpus, &gpu, "nvmlDeviceGetName", gpu.name, sizeof gpu.name);
        ask_text(gpus, &gpu, "nvmlDeviceGetUUID", gpu.uuid, sizeof gpu.uuid);
        ask_text(gpus, &gpu, "nvmlDeviceGetSerial", gpu.serial, sizeof gpu.serial);
        gpu.has_display = ask_number(gpus, &gpu, "nvmlDeviceGetDisplayMode");
        gpu.drives_display = ask_number(gpus, &gpu, "nvmlDeviceGetDisplayActive");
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
