/* shapes.h: the sizes in an operator's inputs, as numbers. */
#pragma once

#include "profile/profile.h"

enum { HS_MAX_INPUTS = 12, HS_MAX_DIMS = 8 };

typedef struct {
    int len;
    double at[HS_MAX_DIMS]; /* Products of sizes may pass 64 bits in a damaged trace. */
} hs_dims;

/* Inputs past the ones given have no dimensions. */
typedef struct {
    hs_dims at[HS_MAX_INPUTS];
} hs_inputs;

/* Reads hs_detail's `shapes` or `values`. A scalar value comes out as one dimension, and True as 1. */
hs_inputs hs_inputs_parse(const char *text);
/* The shape of the data that an operator works on, as opposed to its weights. */
hs_dims hs_data_shape(const hs_profile *profile, hs_row event);
/* The product of the sizes from `first` up to, but not including, `end`. */
double hs_dims_product(const hs_dims *dims, int first, int end);
