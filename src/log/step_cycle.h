/* step_cycle.h: groups optimizer updates into steps. The recorder and the analysis both count with this, so
 * that they agree.
 *
 * A step is one cycle of weight updates. Several optimizers share a cycle, and the next cycle begins when any
 * of them updates again. Creating an optimizer, as for the next fold or stage, also begins a new cycle.
 *
 * An update that directly follows another joins its cycle, since DeepSpeed's ZeRO calls step() once for each
 * parameter group. That holds only for a cycle that came after a pass, so that a job whose passes are not
 * seen still has steps. */
#pragma once

#include "log/format.h"

/* Zero-initialise it. */
typedef struct {
    /* The optimizers that have updated in this cycle. Any that do not fit join it without being listed. */
    uint32_t optimizers[32];
    uint32_t len;
    /* The caller sets this when an optimizer is created. The next update clears it. */
    bool has_new_optimizer;
    bool has_new_work; /* The job has done anything else, such as a pass, since the latest update. */
    bool follows_work; /* That was so when this cycle began. */
} hs_step_cycle;

/* Takes note of a span of any kind. */
static inline void hs_step_cycle_see_span(hs_step_cycle *cycle, hs_span_kind kind) {
    if (kind != HS_SPAN_OPTIMIZER && kind != HS_SPAN_OVERHEAD)
        cycle->has_new_work = true;
}

/* Whether an update by `optimizer` would begin a new cycle. */
static inline bool hs_step_cycle_would_begin(const hs_step_cycle *cycle, uint32_t optimizer) {
    bool has_room = cycle->len < HS_COUNT(cycle->optimizers);
    if (cycle->follows_work && !cycle->has_new_work && !cycle->has_new_optimizer && has_room)
        return false;
    for (uint32_t i = 0; i < cycle->len; i++)
        if (cycle->optimizers[i] == optimizer)
            return true;
    return cycle->len == 0 || cycle->has_new_optimizer;
}

/* Adds an update by `optimizer`. Returns whether it began a new cycle. */
static inline bool hs_step_cycle_update(hs_step_cycle *cycle, uint32_t optimizer) {
    bool begins = hs_step_cycle_would_begin(cycle, optimizer);
    cycle->has_new_optimizer = false;
    if (begins) {
        cycle->len = 0;
        cycle->follows_work = cycle->has_new_work;
    }
    cycle->has_new_work = false;
    if (cycle->len < HS_COUNT(cycle->optimizers))
        cycle->optimizers[cycle->len++] = optimizer;
    return begins;
}
