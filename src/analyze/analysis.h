/* analysis.h: everything that is worked out about one profile, in three stages, so that a plain table of
 * operators does not pay for a diagnosis. Each stage is linear in the profile, or nearly. */
#pragma once

#include "analyze/op_classes.h"
#include "analyze/resources/gpu_summary.h"
#include "analyze/resources/memory_summary.h"
#include "analyze/resources/training_health.h"
#include "analyze/steps/steps.h"
#include "profile/profile.h"

typedef enum { HS_STAGE_NONE, HS_STAGE_TREE, HS_STAGE_SCOPES, HS_STAGE_ALL } hs_stage;

/* What a scope costs, without the scopes inside it, and with the backward work that it caused. */
typedef struct {
    int64_t self_ns;
    int64_t op_ns, backward_ns; /* Parts of `self_ns`; the second is a part of the first. */
    int64_t ops;                /* Outermost forward operators. */
    int64_t device_ns;
    int64_t host_bytes, device_bytes; /* Allocated; frees are not taken off. */
} hs_cost;

typedef struct hs_analysis {
    hs_profile *profile;
    hs_stage stage;

    /* HS_STAGE_TREE */
    hs_op_class *traits;          /* For each string that names an event. */
    hs_kernel_class *deeds;       /* For each string that names a device's work. */
    hs_row *parent;               /* For each event; HS_NONE for a root. Nests as torch's tables do. */
    hs_row *launch;               /* For each row of work, the call that launched it, or HS_NONE. */
    HS_VEC(hs_row) lost_launches; /* Calls whose kernels are not in the trace. */
    int64_t launches;

    /* HS_STAGE_SCOPES */
    hs_row *outer_op;     /* For each event, the outermost operator that is or holds it, or HS_NONE. */
    uint16_t main_thread; /* The one that drives the training. */
    hs_scope_id *scope;   /* For each event. NULL if the profile has no scopes. */
    hs_row *allocator;    /* For each allocation, the innermost event around it, or HS_NONE. */
    hs_cost *costs;       /* For each scope. */

    /* HS_STAGE_ALL */
    hs_steps steps;
    hs_devices devices;
    hs_memories memories;
    hs_vitals vitals;
} hs_analysis;

void hs_analysis_free(hs_analysis *analysis);
/* From the start of the first operator to the end of the last; after HS_STAGE_SCOPES. */
int64_t hs_operators_span_ns(const hs_analysis *a);
/* Whether that window, which may be none, looked at that series. All of a trace is of the main one. */
bool hs_window_shows(const hs_analysis *a, size_t window, hs_series_id series);

static inline bool hs_event_is(const hs_analysis *a, hs_row row, hs_op_class traits) {
    return a->traits[a->profile->events.name[row]] & traits;
}

static inline bool hs_work_does(const hs_analysis *a, hs_row row, hs_kernel_class deeds) {
    return a->deeds[a->profile->work.name[row]] & deeds;
}

static inline bool hs_event_is_backward(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    return events->kind[row] == HS_EVENT_BACKWARD_OP ||
           (events->kind[row] == HS_EVENT_OP && hs_event_is(a, row, HS_IS_BACKWARD));
}

static inline hs_scope_id hs_event_scope(const hs_analysis *a, hs_row row) {
    return a->scope && row != HS_NONE ? a->scope[row] : HS_NONE;
}
