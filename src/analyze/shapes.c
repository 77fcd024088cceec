#include "analyze/shapes.h"

#include <stdlib.h>

hs_inputs hs_inputs_parse(const char *text) {
    hs_inputs inputs = {0};
    int index = 0, depth = 0;
    for (const char *at = text; *at && index < HS_MAX_INPUTS;) {
        hs_dims *dims = &inputs.at[index];
        bool is_true = hs_starts_with(at, "True");
        if (is_true || (*at >= '0' && *at <= '9')) {
            char *end = NULL;
            double value = is_true ? 1 : (double)strtoll(at, &end, 10);
            if (dims->len < HS_MAX_DIMS)
                dims->at[dims->len++] = value;
            at = end ? end : at + 1;
            continue;
        }
        depth += (*at == '[') - (*at == ']');
        index += *at == ',' && depth == 1;
        at++;
    }
    return inputs;
}

hs_dims hs_data_shape(const hs_profile *p, hs_row event) {
    hs_inputs inputs = hs_inputs_parse(hs_name(p, p->details.at[p->events.detail[event]].shapes));
    return inputs.at[hs_starts_with(hs_name(p, p->events.name[event]), "aten::embedding") ? 1 : 0];
}

double hs_dims_product(const hs_dims *dims, int first, int end) {
    double product = 1;
    for (int i = first < 0 ? 0 : first; i < end && i < dims->len; i++)
        product *= dims->at[i];
    return product;
}
