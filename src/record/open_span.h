/* open_span.h: a span that has not ended yet. Its fields may change until it is logged. */
#pragma once

#include "log/format.h"

typedef struct {
    hs_span_kind kind;
    unsigned flags;     /* HS_SPAN_* flags. */
    uint32_t scope;     /* Where the user's code made the call, or HS_NONE. */
    uint32_t object_id; /* The loader, module or optimizer; see hs_span_kind. */
    uint32_t batch;     /* The batch size, or 0 if it is unknown. */
    int64_t start_ns;   /* After an interruption, the start of the present piece. */
    bool held_backward; /* A backward pass ran inside this span. */
} hs_open_span;
