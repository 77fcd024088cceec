/* gpu_summary.h: how one GPU spent its time; the result of gpu_timeline.h. Kernels overlap, so every figure
 * is the length of a union of intervals, never a sum of durations. */
#pragma once

#include "base/vec.h"

/* Why a GPU was idle, by what the host was doing. Where several causes apply, the first is charged. */
typedef enum {
    /* Unknown: kernels were launched but are not in the trace, or the trace is cut off or has
     * no host events. */
    HS_IDLE_MISSING,
    HS_IDLE_DATA, /* The host was fetching a batch. */
    HS_IDLE_SYNC, /* The host was in a synchronizing call. */
    /* The host was in an operator or a runtime call, or had launched the next kernel already. */
    HS_IDLE_LAUNCHING,
    HS_IDLE_PYTHON, /* None of the above. */
    /* Between two kernels of one CUDA graph's replay, whatever the host does. This comes before the host's
       causes. */
    HS_IDLE_IN_GRAPH,
    HS_IDLE_CAUSES,
} hs_idle_cause;

typedef struct {
    int id;
    const char *name; /* Borrowed from the profile. Empty if the trace does not say. */
    int64_t span_ns;  /* From its first event to its last, without the idle time between windows. */
    int64_t busy_ns;
    int64_t idle_ns;          /* HS_UNKNOWN if so many kernels are missing that the gaps mean nothing. */
    int64_t compute_ns;       /* In kernels other than collectives. */
    int64_t copy_ns;          /* In copies and memsets. */
    int64_t communication_ns; /* In collectives. */
    int64_t exposed_ns;       /* The part of `communication_ns` that no compute overlaps. */
    int64_t idle_by_ns[HS_IDLE_CAUSES];
    int64_t fetch_ns; /* How long the host fetched data during the span, whether or not the GPU was idle. */
} hs_device;

typedef HS_VEC(hs_device) hs_devices;
