/* op_classes.h: what an event's name says about it. What hotstep knows of torch's and the vendors' names is
 * here and in flops.c, but for a few that only one rule looks for. */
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
    HS_IS_READ = 1 << 15,            /* It brings a tensor's value to Python. */
    HS_IS_WRITE = 1 << 16,           /* Into a part of a tensor. */
    HS_IS_JOIN = 1 << 17,
    HS_IS_PRODUCT = 1 << 18, /* Of two batches of matrices. */
    HS_IS_SOFTMAX = 1 << 19,
    HS_IS_NAN_CHECK = 1 << 20,
    HS_IS_FRESH = 1 << 21, /* Ends the making of a tensor from Python's data. */
    HS_IS_LOOKUP = 1 << 22,
    HS_IS_ACCUMULATION = 1 << 23, /* Of one parameter's gradient. */
    HS_IS_DENSE_LOOKUP = 1 << 24, /* Makes a gradient for every row of an embedding. */
    HS_IS_CONVOLUTION = 1 << 25,
    HS_IS_SLOW_CONVOLUTION = 1 << 26, /* torch's own, for want of a library's. */
    HS_IS_COMPILED = 1 << 27,
    HS_IS_COMPILING = 1 << 28,
    HS_IS_DEVICE_FREE = 1 << 29,
    HS_IS_SENDING = 1 << 30, /* The operator that starts a collective. */
} hs_trait;

/* What a kernel or a copy does. */
typedef enum {
    HS_UPLOADS = 1 << 0,
    HS_DOWNLOADS = 1 << 1,
    HS_MULTIPLIES = 1 << 2, /* Matrices, for a product or a convolution. */
    HS_USES_TENSOR_CORES = 1 << 3,
    HS_USES_DOUBLES = 1 << 4,
    HS_LOADS_UNALIGNED = 1 << 5,
    HS_TRANSPOSES = 1 << 6, /* The layout, around a convolution. */
    HS_UNFOLDS = 1 << 7,    /* An image into a matrix. */
} hs_deed;

uint32_t hs_traits_of(const char *name);
uint8_t hs_deeds_of(const char *name);
/* `^` and `$` anchor a pattern; `|` separates the alternatives. */
bool hs_name_matches(const char *name, const char *patterns);
