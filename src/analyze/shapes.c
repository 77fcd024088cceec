/* shapes.c: a lenient scanner for shape texts. It looks only at numbers, brackets and commas. */
#include "analyze/shapes.h"

#include <stdlib.h>

static void append_dim(hs_dims *dims, double size) {
    if (dims->len < HS_MAX_DIMS)
        dims->at[dims->len++] = size;
}

hs_inputs hs_inputs_parse(const char *text) {
    hs_inputs inputs = {0};
    int index = 0, depth = 0;
    for (const char *at = text; *at && index < HS_MAX_INPUTS;) {
        if (*at >= '0' && *at <= '9') {
            char *end;
            append_dim(&inputs.at[index], (double)strtoll(at, &end, 10));
            at = end;
            continue;
        }
        if (*at == '[')
            depth++;
        else if (*at == ']')
            depth--;
        else if (*at == ',' && depth == 1)
            index++;
        else if (hs_starts_with(at, "True"))
            append_dim(&inputs.at[index], 1);
        at++;
    }
    return inputs;
}

hs_dims hs_data_shape(const hs_profile *p, hs_row event) {
    hs_str shapes = p->op_args.at[p->events.op_args[event]].shapes;
    hs_inputs inputs = hs_inputs_parse(hs_name(p, shapes));
    bool weight_comes_first = hs_starts_with(hs_name(p, p->events.name[event]), "aten::embedding");
    return inputs.at[weight_comes_first ? 1 : 0];
}

double hs_dims_product(const hs_dims *dims, int first, int end) {
    double product = 1;
    for (int i = first < 0 ? 0 : first; i < end && i < dims->len; i++)
        product *= dims->at[i];
    return product;
}
