/* h2d_copies.h: the copies from the host to the GPU, sorted by what could be done about them. */
#pragma once

#include "diagnose/context.h"

typedef enum {
    HS_H2D_SMALL,    /* Its cost is the call's. */
    HS_H2D_CONSTANT, /* Large, but no batch: it is made in a forward pass, or lacks the batch's size. */
    HS_H2D_PAGEABLE, /* A batch, from memory that is not pinned. */
    HS_H2D_OTHER,
} hs_h2d_kind;

/* Those of one kind in the steps, each with the time that it holds up the job. */
hs_line_costs hs_h2d_copies(const hs_rule_context *c, hs_h2d_kind kind);
