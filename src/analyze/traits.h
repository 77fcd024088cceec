/* traits.h: what an event's name says about it. All that hotstep knows of torch's and the vendors' names
 * is here and in flops.c. */
#pragma once

#include "base/base.h"

typedef enum {
    HS_IS_STEP = 1 << 0,
    HS_IS_FETCH = 1 << 1,
    HS_IS_OPTIMIZER = 1 << 2,
    HS_IS_ZERO_GRAD = 1 << 3,
    HS_IS_BACKWARD = 1 << 4,
    HS_IS_OPERATOR = 1 << 5, /* Old traces give annotations the same category as operators. */
    HS_IS_LAYER = 1 << 6,    /* The kind of work that a model does, and its surroundings do not. */
    HS_IS_LOSS = 1 << 7,
    HS_IS_INDEXING = 1 << 8,
    HS_IS_HIDDEN = 1 << 9, /* torch leaves it out of its tables. */
    HS_IS_LAUNCH = 1 << 10,
    HS_IS_SYNC = 1 << 11,
    HS_IS_COLLECTIVE = 1 << 12,      /* For a kernel. */
    HS_IS_HOST_COLLECTIVE = 1 << 13, /* A range that lasts until all ranks are done. */
    HS_IS_COUNTED = 1 << 14,         /* flops.c knows it. */
} hs_trait;

uint16_t hs_traits_of(const char *name);
