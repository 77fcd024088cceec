/* flops.h: counts the floating-point operations of matrix products and convolutions from their shapes. A
 * multiply-add counts as two. */
#pragma once

#include "base/base.h"

/* Whether there is a formula for the operator. Only the innermost operators of each family have one
 * (aten::addmm, not aten::linear), so that nothing is counted twice. */
bool hs_flops_has_formula(const char *name);
/* The operations in one call, given the texts of its input shapes and scalar inputs. 0 if there is no
 * formula, or the trace lacks what the formula needs: the shapes, or a convolution's stride and padding. */
int64_t hs_flops_count(const char *name, const char *shapes, const char *values);
