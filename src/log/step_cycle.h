/* step_cycle.h: groups optimizer updates into steps. The recorder and the analysis both count with this, so
 * that they agree.
 *
 * A step is one cycle of weight updates. Several optimizers share a cycle, and the next cycle begins when any
 * of them updates again. Creating an optimizer, as for the next fold or stage, also begins a new cycle. */
#pragma once

#include "base/base.h"

/* Zero-initialise it. */
typedef struct {
    /* The optimizers that have updated in this cycle. Any that do not fit join it without being listed. */
    uint32_t optimizers[32];
    uint32_t len;
    /* The caller sets this when an optimizer is created. The next update clears it. */
    bool has_new_optimizer;
} hs_step_cycle;

/* Whether an update by `optimizer` would begin a new cycle. */
static inline bool hs_step_cycle_would_begin(const hs_step_cycle *cycle, uint32_t optimizer) {
    for (uint32_t i = 0; i < cycle->len; i++)
        if (cycle->optimizers[i] == optimizer)
            return true;
    return cycle->len == 0 || cycle->has_new_optimizer;
}

/* Adds an update by `optimizer`. Returns whether it began a new cycle. */
static inline bool hs_step_cycle_update(hs_step_cycle *cycle, uint32_t optimizer) {
    bool begins = hs_step_cycle_would_begin(cycle, optimizer);
    cycle->has_new_optimizer = false;
    if (begins)
        cycle->len = 0;
    if (cycle->len < HS_COUNT(cycle->optimizers))
        cycle->optimizers[cycle->len++] = optimizer;
    return begins;
}
