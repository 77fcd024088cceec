/* shapes.h: parses the text of an operator's input shapes, such as "[[32, 8], []]", into numbers. */
#pragma once

#include "profile/profile.h"

/* Further inputs and dimensions are dropped. */
enum { HS_MAX_INPUTS = 12, HS_MAX_DIMS = 8 };

/* The shape of one input. Entries from `len` on are 0. */
typedef struct {
    int len;
    double at[HS_MAX_DIMS]; /* Doubles, because a product of sizes may overflow 64 bits in a damaged trace. */
} hs_dims;

/* The shapes of all inputs. Inputs that the text does not give have no dimensions. */
typedef struct {
    hs_dims at[HS_MAX_INPUTS];
} hs_inputs;

/* Parses the `shapes` or the `values` of an operator's arguments. A scalar value becomes one dimension, and
 * True becomes 1; False adds no dimension, and so reads as 0. */
hs_inputs hs_inputs_parse(const char *text);
/* The shape of the data that an operator works on, as opposed to its weights. */
hs_dims hs_data_shape(const hs_profile *profile, hs_row event);
/* The product of the sizes from `first` up to, but not including, `end`. Indexes out of range are ignored. */
double hs_dims_product(const hs_dims *dims, int first, int end);
