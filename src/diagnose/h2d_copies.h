/* h2d_copies.h: classifies host-to-device copies by their fix, for the rules repeated-transfer and
 * unpinned-memory. */
#pragma once

#include "diagnose/claim.h"

typedef enum {
    HS_H2D_SMALL,    /* So short that the call costs more than the transfer. */
    HS_H2D_CONSTANT, /* Large, but not the batch: it lacks the batch's size, and no loader gave it. */
    HS_H2D_PAGEABLE, /* Any other large copy from memory that is not pinned. */
    HS_H2D_OTHER,
} hs_h2d_kind;

/* Sums the copies of that kind by line, each with the time for which it holds up the job. */
hs_claim hs_h2d_copies(const hs_rule_context *c, hs_h2d_kind kind);
