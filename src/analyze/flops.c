#include "analyze/flops.h"

#include "analyze/shapes.h"

#include <math.h>

typedef double formula(const hs_dims *inputs, const hs_dims *values);

/* (..., n, k) by (..., k, m), or by a vector. */
static double product(const hs_dims *inputs, const hs_dims *values) {
    (void)values;
    const hs_dims *left = &inputs[0], *right = &inputs[1];
    if (!left->len || !right->len)
        return 0;
    return 2 * hs_dims_product(left, 0, left->len) * (right->len > 1 ? right->at[right->len - 1] : 1);
}

static double product_with_addend(const hs_dims *inputs, const hs_dims *values) {
    return product(inputs + 1, values);
}

static double setting(const hs_dims *list, int axis) {
    return list->at[axis < list->len ? axis : 0];
}

/* Every weight is used once at each position of each sample: of the output, or the input if transposed. */
static double over_positions(const hs_dims *weight, const hs_dims *feature_map) {
    return 2 * hs_dims_product(weight, 0, weight->len) * feature_map->at[0] *
           hs_dims_product(feature_map, 2, feature_map->len);
}

static double convolution(const hs_dims *inputs, const hs_dims *values) {
    enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING, DILATION, TRANSPOSED };
    hs_dims map = inputs[INPUT];
    const hs_dims *weight = &inputs[WEIGHT];
    if (map.len < 3 || map.len != weight->len || !values[STRIDE].len)
        return 0;
    for (int axis = 0; axis + 2 < map.len && values[TRANSPOSED].at[0] == 0; axis++) {
        double reach = setting(&values[DILATION], axis) * (weight->at[axis + 2] - 1) + 1;
        double room = map.at[axis + 2] + 2 * setting(&values[PADDING], axis) - reach;
        map.at[axis + 2] = floor(room / fmax(setting(&values[STRIDE], axis), 1)) + 1;
    }
    return over_positions(weight, &map);
}

/* The gradients of the input and of the weight each cost what the forward pass did. */
static double convolution_backward(const hs_dims *inputs, const hs_dims *values) {
    enum { GRAD_OUTPUT, INPUT, WEIGHT, TRANSPOSED = 7, OUTPUT_MASK = 10 };
    const hs_dims *map = &inputs[values[TRANSPOSED].at[0] != 0 ? INPUT : GRAD_OUTPUT];
    return over_positions(&inputs[WEIGHT], map) * (values[OUTPUT_MASK].at[0] + values[OUTPUT_MASK].at[1]);
}

static formula *formula_for(const char *name) {
    static const struct {
        const char *name;
        formula *count;
    } formulas[] = {
        {"aten::mm", product},
        {"aten::bmm", product},
        {"aten::dot", product},
        {"aten::_int_mm", product},
        {"aten::_scaled_mm", product},
        {"aten::addmm", product_with_addend},
        {"aten::baddbmm", product_with_addend},
        {"aten::addbmm", product_with_addend},
        {"aten::addmv", product_with_addend},
        {"aten::mv", product},
        {"aten::_addmm_activation", product_with_addend},
        {"aten::convolution", convolution},
        {"aten::convolution_backward", convolution_backward},
    };
    for (size_t i = 0; i < HS_COUNT(formulas); i++)
        if (strcmp(name, formulas[i].name) == 0)
            return formulas[i].count;
    return NULL;
}

bool hs_flops_knows(const char *name) {
    return formula_for(name) != NULL;
}

int64_t hs_flops(const char *name, const char *shapes, const char *values) {
    formula *count = formula_for(name);
    hs_inputs inputs = hs_inputs_parse(shapes), settings = hs_inputs_parse(values);
    double flops = count ? count(inputs.at, settings.at) : 0;
    return flops > 0 && flops < 0x1p56 ? (int64_t)flops : 0;
}
