/* nvml.c: NVML for the machine's cards. It lists all three, whatever $CUDA_VISIBLE_DEVICES says. The
 * neighbour's is hot, and so is the card whose index is in $SIMULATED_GPU_HOT.
 *
 *   $SIMULATED_NVML_LIMITED  card 1 denies access, and card 2 answers almost no query
 *   $SIMULATED_NVML_BROKEN   the library cannot start
 *
 * With machine.c it is also a library by itself, for which these flags imitate other drivers:
 *   -DOLD       the driver lacks the newer form of every function that has two
 *   -DOVERLONG  it writes 32 bytes for a process, as some 535 drivers do */
#include "machine.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NEIGHBOURS_PROCESSES = 40, FIRST_NEIGHBOUR_PID = 5000000, DENIED_CARD = 1, BARE_CARD = 2 };
#define RESERVED_BYTES (50 * MIB)

struct nvmlDevice_st {
    int64_t asked_ns, busy_ns; /* At the previous query of the load. */
};
static struct nvmlDevice_st cards[CARDS];

static bool is_limited(void) {
    return machine_setting("SIMULATED_NVML_LIMITED", 0);
}

static int card_of(nvmlDevice_t device) {
    return (int)(device - cards);
}

static bool is_hot(nvmlDevice_t device) {
    return card_of(device) == NEIGHBOURS_CARD || card_of(device) == machine_setting("SIMULATED_GPU_HOT", -1);
}

/* The status of a query that a bare card does not support. */
static nvmlReturn_t answer(nvmlDevice_t device) {
    return is_limited() && card_of(device) == BARE_CARD ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static nvmlReturn_t copy_text(char *target, unsigned length, const char *text) {
    return snprintf(target, length, "%s", text) < (int)length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* The system. */

nvmlReturn_t nvmlInit_v2(void) {
    return machine_setting("SIMULATED_NVML_BROKEN", 0) ? NVML_ERROR_LIB_RM_VERSION_MISMATCH : NVML_SUCCESS;
}

nvmlReturn_t nvmlInit(void) {
    return nvmlInit_v2();
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown(void) {
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) {
    return result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? "Driver/library version mismatch" : "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    return copy_text(version, length, "580.65.06");
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *cudaDriverVersion) {
    *cudaDriverVersion = 13000;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount) {
    *deviceCount = CARDS;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (index >= CARDS)
        return NVML_ERROR_INVALID_ARGUMENT;
    *device = &cards[index];
    return is_limited() && index == DENIED_CARD ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

/* The id is domain:bus:device.function, and a card's bus is its index. */
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *pciBusId, nvmlDevice_t *device) {
    const char *bus = strchr(pciBusId, ':');
    return nvmlDeviceGetHandleByIndex_v2(bus ? (unsigned)strtoul(bus + 1, NULL, 16) : CARDS, device);
}

/* What a card is. */

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    return copy_text(name, length, answer(device) == NVML_SUCCESS ? CARD_NAME : "Bare \033[2J GPU");
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    unsigned char bytes[16];
    machine_card_uuid(card_of(device), bytes);
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = "GPU";
    for (size_t i = 0, len = strlen(text); i < sizeof bytes; i++) {
        bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        len += (size_t)snprintf(text + len, sizeof text - len, "%s%02x", begins_group ? "-" : "", bytes[i]);
    }
    return copy_text(uuid, length, text);
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char *serial, unsigned length) {
    copy_text(serial, length, "1650000000001");
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetDisplayMode(nvmlDevice_t device, nvmlEnableState_t *display) {
    *display = NVML_FEATURE_ENABLED;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t device, nvmlEnableState_t *isActive) {
    *isActive = NVML_FEATURE_DISABLED;
    return answer(device);
}

/* torch wants these two to exist. */

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t *pNvLinkDeviceType) {
    return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
    return NVML_ERROR_NOT_SUPPORTED;
}

/* What it is doing. */

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    struct nvmlDevice_st now = {machine_now_ns(), machine()->busy_ns[card_of(device)]};
    int64_t percent = 100 * (now.busy_ns - device->busy_ns) / (now.asked_ns - device->asked_ns);
    *device = now;
    *utilization = (nvmlUtilization_t){percent < 100 ? (unsigned)percent : 100, 33};
    if (card_of(device) == NEIGHBOURS_CARD)
        utilization->gpu = 87;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
    *power = 412500;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) {
    *limit = 700000;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    *clock = 1000 + 100 * type;
    return answer(device);
}

/* This form counts what the driver reserves as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    memory->total = machine_card_bytes();
    memory->used = machine_used_bytes(card_of(device)) + RESERVED_BYTES;
    memory->free = memory->total - memory->used;
    return answer(device);
}

/* Every form of an entry begins like the first. Bytes of 0xff stand for an unknown value. */
static nvmlReturn_t list_processes(nvmlDevice_t device, unsigned *count, void *entries, size_t entry_bytes) {
    nvmlProcessInfo_v1_t found[NEIGHBOURS_PROCESSES + MAX_USERS];
    unsigned len = 0, capacity = *count;
    for (; card_of(device) == NEIGHBOURS_CARD && len < NEIGHBOURS_PROCESSES; len++)
        found[len] =
            (nvmlProcessInfo_v1_t){FIRST_NEIGHBOUR_PID + len, len ? len * MIB : NVML_VALUE_NOT_AVAILABLE};
    for (int i = 0; i < MAX_USERS; i++) {
        const card_user *user = &machine()->users[card_of(device)][i];
        if (machine_is_alive(user))
            found[len++] = (nvmlProcessInfo_v1_t){user->pid, user->used_bytes};
    }
    *count = len;
    if (len > capacity)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < len; i++)
        memcpy(memset((char *)entries + i * entry_bytes, 0xff, entry_bytes), &found[i], sizeof *found);
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *infoCount,
                                                  nvmlProcessInfo_v1_t *infos) {
    return list_processes(device, infoCount, infos, sizeof *infos);
}

#ifdef OLD

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    *reasons =
        nvmlClocksThrottleReasonGpuIdle | (is_hot(device) ? nvmlClocksThrottleReasonHwThermalSlowdown : 0);
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
                                      unsigned *temp) {
    *temp = 83;
    return sensorType == NVML_TEMPERATURE_GPU ? answer(device) : NVML_ERROR_INVALID_ARGUMENT;
}

#else

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *clocksEventReasons) {
    *clocksEventReasons = nvmlClocksEventReasonDisplayClockSetting;
    if (is_hot(device))
        *clocksEventReasons |= nvmlClocksEventReasonSwPowerCap | nvmlClocksEventReasonSwThermalSlowdown;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = machine_card_bytes();
    memory->reserved = RESERVED_BYTES;
    memory->used = machine_used_bytes(card_of(device));
    memory->free = memory->total - memory->reserved - memory->used;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature) {
    if (temperature->version != nvmlTemperature_v1 || temperature->sensorType != NVML_TEMPERATURE_GPU)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    temperature->temperature = is_hot(device) ? 88 : 45;
    return answer(device);
}

nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device, nvmlConfComputeMemSizeInfo_t *memInfo) {
    return NVML_ERROR_NOT_SUPPORTED;
}

#ifdef OVERLONG
enum { PROCESS_BYTES = 32 };
#else
enum { PROCESS_BYTES = sizeof(nvmlProcessInfo_t) };

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t *plist) {
    return NVML_ERROR_NOT_SUPPORTED;
}
#endif

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos) {
    return list_processes(device, infoCount, infos, PROCESS_BYTES);
}

#endif
