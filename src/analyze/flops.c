/* flops.c: one formula for each family of operators, and the table that maps names to formulas. */
#include "analyze/flops.h"

#include "analyze/shapes.h"

#include <math.h>

/* A larger count can only come from damaged shapes. */
#define MAX_FLOPS 0x1p56

/* `inputs[i]` is the shape of argument i, and `values[i]` its value if it is a scalar or a
 * list of scalars. */
typedef double formula(const hs_dims *inputs, const hs_dims *values);

/* (..., n, k) times (..., k, m), or times a vector. */
static double matmul_flops(const hs_dims *inputs, const hs_dims *values) {
    (void)values;
    const hs_dims *left = &inputs[0], *right = &inputs[1];
    if (!left->len || !right->len)
        return 0;
    double columns = right->len > 1 ? right->at[right->len - 1] : 1;
    return 2 * hs_dims_product(left, 0, left->len) * columns;
}

/* The addend is the first argument, and adding it is not counted. */
static double matmul_with_addend_flops(const hs_dims *inputs, const hs_dims *values) {
    return matmul_flops(inputs + 1, values);
}

/* The stride, padding or dilation along `axis`. A single value applies to every axis. */
static double value_for_axis(const hs_dims *list, int axis) {
    return list->at[axis < list->len ? axis : 0];
}

/* Every weight is used once for each sample and each position of `feature_map`, whose shape is (batch,
 * channels, positions...). That map is the convolution's output, or its input if it is transposed. */
static double flops_over_positions(const hs_dims *weight, const hs_dims *feature_map) {
    return 2 * hs_dims_product(weight, 0, weight->len) * feature_map->at[0] *
           hs_dims_product(feature_map, 2, feature_map->len);
}

static double convolution_flops(const hs_dims *inputs, const hs_dims *values) {
    enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING, DILATION, TRANSPOSED };
    const hs_dims *input = &inputs[INPUT], *weight = &inputs[WEIGHT];
    if (input->len < 3 || input->len != weight->len || !values[STRIDE].len)
        return 0;
    if (values[TRANSPOSED].at[0] != 0)
        return flops_over_positions(weight, input);
    hs_dims output = *input;
    for (int axis = 0; axis + 2 < input->len; axis++) {
        double kernel_extent = value_for_axis(&values[DILATION], axis) * (weight->at[axis + 2] - 1) + 1;
        double padded_size = input->at[axis + 2] + 2 * value_for_axis(&values[PADDING], axis);
        double stride = fmax(value_for_axis(&values[STRIDE], axis), 1);
        output.at[axis + 2] = floor((padded_size - kernel_extent) / stride) + 1;
    }
    return flops_over_positions(weight, &output);
}

/* The gradients of the input and of the weight each cost as much as the forward pass. The output mask says
 * which of them are computed. */
static double convolution_backward_flops(const hs_dims *inputs, const hs_dims *values) {
    enum { GRAD_OUTPUT, INPUT, WEIGHT, TRANSPOSED = 7, OUTPUT_MASK = 10 };
    bool is_transposed = values[TRANSPOSED].at[0] != 0;
    const hs_dims *feature_map = is_transposed ? &inputs[INPUT] : &inputs[GRAD_OUTPUT];
    double gradients = values[OUTPUT_MASK].at[0] + values[OUTPUT_MASK].at[1];
    return flops_over_positions(&inputs[WEIGHT], feature_map) * gradients;
}

static formula *formula_for(const char *name) {
    static const struct {
        const char *name;
        formula *count;
    } formulas[] = {
        {"aten::mm", matmul_flops},
        {"aten::bmm", matmul_flops},
        {"aten::dot", matmul_flops},
        {"aten::_int_mm", matmul_flops},
        {"aten::_scaled_mm", matmul_flops},
        {"aten::addmm", matmul_with_addend_flops},
        {"aten::baddbmm", matmul_with_addend_flops},
        {"aten::addbmm", matmul_with_addend_flops},
        {"aten::addmv", matmul_with_addend_flops},
        {"aten::mv", matmul_flops},
        {"aten::_addmm_activation", matmul_with_addend_flops},
        {"aten::convolution", convolution_flops},
        {"aten::convolution_backward", convolution_backward_flops},
    };
    for (size_t i = 0; i < HS_COUNT(formulas); i++)
        if (strcmp(name, formulas[i].name) == 0)
            return formulas[i].count;
    return NULL;
}

bool hs_flops_has_formula(const char *name) {
    return formula_for(name) != NULL;
}

int64_t hs_flops_count(const char *name, const char *shapes, const char *values) {
    formula *count = formula_for(name);
    if (!count)
        return 0;
    hs_inputs input_shapes = hs_inputs_parse(shapes), input_values = hs_inputs_parse(values);
    double flops = count(input_shapes.at, input_values.at);
    return flops > 0 && flops < MAX_FLOPS ? (int64_t)flops : 0;
}
