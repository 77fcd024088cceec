/* h2d_copies.h: the copies from the host to the GPU, sorted by what could be done about them. */
#pragma once

#include "diagnose/context.h"

typedef enum {
    HS_UPLOAD_SMALL,    /* Its cost is the call's. */
    HS_UPLOAD_CONSTANT, /* Large, but no batch: it is made in a forward pass, or lacks the batch's size. */
    HS_UPLOAD_PAGEABLE, /* A batch, from memory that is not pinned. */
    HS_UPLOAD_KINDS,
} hs_upload_kind;

/* Those of one kind in the steps, each with the time that it holds up the job. */
hs_tally hs_uploads(const hs_case *c, hs_upload_kind kind);
