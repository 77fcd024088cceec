/* step_cycle.h: what makes a step. A step is one cycle of weight updates, so several optimizers share one,
 * and the next begins when any of them goes again. A new optimizer, as for the next fold or stage, begins one
 * too. The recorder and the analysis both count with this. */
#pragma once

#include "base/base.h"

typedef struct {
    uint32_t
        optimizers[32]; /* Those that have updated in the present cycle. Any further ones just join it. */
    uint32_t len;
    bool renewed; /* An optimizer was made since the latest update; the caller sets it. */
} hs_cycle;

static inline bool hs_cycle_would_begin(const hs_cycle *cycle, uint32_t optimizer) {
    for (uint32_t i = 0; i < cycle->len; i++)
        if (cycle->optimizers[i] == optimizer)
            return true;
    return cycle->len == 0 || cycle->renewed;
}

/* Notes an update. True if it is the first of a new cycle. */
static inline bool hs_cycle_update(hs_cycle *cycle, uint32_t optimizer) {
    bool begins = hs_cycle_would_begin(cycle, optimizer);
    cycle->renewed = false;
    if (begins)
        cycle->len = 0;
    if (cycle->len < HS_COUNT(cycle->optimizers))
        cycle->optimizers[cycle->len++] = optimizer;
    return begins;
}
