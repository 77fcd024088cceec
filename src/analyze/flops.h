/* flops.h: the arithmetic in matrix products and convolutions, from their shapes. A multiply-add is two. */
#pragma once

#include "base/base.h"

/* Only the innermost operators of each family are counted, so nothing is counted twice. */
bool hs_flops_knows(const char *name);
/* 0 where the trace lacks what is needed: shapes, or a convolution's stride and padding. */
int64_t hs_flops(const char *name, const char *shapes, const char *values);
