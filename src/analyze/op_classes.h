/* op_classes.h: what an event's name says about it. What hotstep knows of torch's and the vendors' names is
 * here and in flops.c, but for a few that only one rule looks for. */
#pragma once

#include "base/base.h"

typedef uint64_t hs_op_class;
#define HS_IS_STEP ((hs_op_class)1 << 0)
#define HS_IS_FETCH ((hs_op_class)1 << 1)
#define HS_IS_OPTIMIZER ((hs_op_class)1 << 2)
#define HS_IS_ZERO_GRAD ((hs_op_class)1 << 3)
#define HS_IS_BACKWARD ((hs_op_class)1 << 4)
#define HS_IS_OPERATOR ((hs_op_class)1 << 5) /* Old traces give annotations the same category as operators. \
                                              */
#define HS_IS_LAYER \
    ((hs_op_class)1 << 6) /* The kind of work that a model does, and its surroundings do not. */
#define HS_IS_LOSS ((hs_op_class)1 << 7)
#define HS_IS_INDEXING ((hs_op_class)1 << 8)
#define HS_IS_HIDDEN ((hs_op_class)1 << 9) /* torch leaves it out of its tables. */
#define HS_IS_LAUNCH ((hs_op_class)1 << 10)
#define HS_IS_SYNC ((hs_op_class)1 << 11)
#define HS_IS_COLLECTIVE ((hs_op_class)1 << 12)      /* For a kernel. */
#define HS_IS_HOST_COLLECTIVE ((hs_op_class)1 << 13) /* A range that lasts until all ranks are done. */
#define HS_IS_COUNTED ((hs_op_class)1 << 14)         /* flops.c knows it. */
#define HS_IS_READ ((hs_op_class)1 << 15)            /* It brings a tensor's value to Python. */
#define HS_IS_WRITE ((hs_op_class)1 << 16)           /* Into a part of a tensor. */
#define HS_IS_JOIN ((hs_op_class)1 << 17)
#define HS_IS_PRODUCT ((hs_op_class)1 << 18) /* Of two batches of matrices. */
#define HS_IS_SOFTMAX ((hs_op_class)1 << 19)
#define HS_IS_NAN_CHECK ((hs_op_class)1 << 20)
#define HS_IS_FRESH ((hs_op_class)1 << 21) /* Ends the making of a tensor from Python's data. */
#define HS_IS_LOOKUP ((hs_op_class)1 << 22)
#define HS_IS_ACCUMULATION ((hs_op_class)1 << 23) /* Of one parameter's gradient. */
#define HS_IS_DENSE_LOOKUP ((hs_op_class)1 << 24) /* Makes a gradient for every row of an embedding. */
#define HS_IS_CONVOLUTION ((hs_op_class)1 << 25)
#define HS_IS_SLOW_CONVOLUTION ((hs_op_class)1 << 26) /* torch's own, for want of a library's. */
#define HS_IS_COMPILED ((hs_op_class)1 << 27)
#define HS_IS_COMPILING ((hs_op_class)1 << 28)
#define HS_IS_DEVICE_FREE ((hs_op_class)1 << 29)
#define HS_IS_SENDING ((hs_op_class)1 << 30) /* The operator that starts a collective. */

/* What a kernel or a copy does. */
typedef uint32_t hs_kernel_class;
#define HS_UPLOADS ((hs_kernel_class)1 << 0)
#define HS_DOWNLOADS ((hs_kernel_class)1 << 1)
#define HS_MULTIPLIES ((hs_kernel_class)1 << 2) /* Matrices, for a product or a convolution. */
#define HS_USES_TENSOR_CORES ((hs_kernel_class)1 << 3)
#define HS_USES_DOUBLES ((hs_kernel_class)1 << 4)
#define HS_LOADS_UNALIGNED ((hs_kernel_class)1 << 5)
#define HS_TRANSPOSES ((hs_kernel_class)1 << 6) /* The layout, around a convolution. */
#define HS_UNFOLDS ((hs_kernel_class)1 << 7)    /* An image into a matrix. */

hs_op_class hs_traits_of(const char *name);
hs_kernel_class hs_deeds_of(const char *name);
/* `^` and `$` anchor a pattern; `|` separates the alternatives. */
bool hs_name_matches(const char *name, const char *patterns);
