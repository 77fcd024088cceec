/* gpu_summary.h: how each GPU spent its time. */
#pragma once

#include "base/vec.h"

/* What the host was doing while a device idled. Where several apply, the first wins. */
typedef enum {
    HS_IDLE_MISSING, /* Kernels were launched, but the trace lacks them; or it is cut off, or has no host
                        events. */
    HS_IDLE_DATA,
    HS_IDLE_SYNC,
    HS_IDLE_LAUNCHING, /* In an operator or a call of the runtime, or the next kernel was already on its way.
                        */
    HS_IDLE_PYTHON,
    HS_IDLE_CAUSES,
} hs_idle_cause;

typedef struct {
    int id;
    const char *name; /* Empty if the trace does not say. */
    int64_t span_ns, busy_ns;
    int64_t idle_ns; /* HS_UNKNOWN if so many kernels are missing that the gaps mean nothing. */
    int64_t compute_ns, copy_ns, communication_ns;
    int64_t exposed_ns; /* Communication with no compute beside it. */
    int64_t idle_by_ns[HS_IDLE_CAUSES];
    int64_t
        fetch_ns; /* How long the host waited for data during the span, whether the device idled or not. */
} hs_device;

typedef HS_VEC(hs_device) hs_devices;
