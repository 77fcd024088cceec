#include "diagnose/h2d_copies.h"

#include "analyze/shapes.h"

#define SMALL_NS (20 * HS_US)

static hs_h2d_kind kind_of(const hs_rule_context *c, const hs_compute_event *copy) {
    if (copy->ns < SMALL_NS)
        return HS_H2D_SMALL;
    hs_dims shape = copy->op == HS_NONE ? (hs_dims){0} : hs_data_shape(c->profile, copy->op);
    double batch = c->steps->samples;
    if (shape.len && batch > 0 && shape.at[0] != batch && shape.at[1] != batch &&
        hs_context_in_span(c, copy->op, HS_SPAN_FORWARD))
        return HS_H2D_CONSTANT;
    return strstr(hs_name(c->profile, c->profile->work.name[copy->kernel]), "Pageable") ? HS_H2D_PAGEABLE
                                                                                        : HS_H2D_OTHER;
}

hs_line_costs hs_h2d_copies(const hs_rule_context *c, hs_h2d_kind kind) {
    const hs_events *events = &c->profile->events;
    const hs_steps *steps = &c->a->steps;
    hs_line_costs tally = {0};
    /* A trace's first step may also move the model. */
    int64_t since_ns = !c->profile->recorded && steps->list.len > 1 ? steps->list.at->end_ns : INT64_MIN;
    double scale = since_ns == INT64_MIN ? 1 : hs_share(c->steps->count, c->steps->count - 1);
    for (hs_compute_event copy = {0}; c->device && hs_cost_next_compute_event(c, &copy);) {
        int64_t start_ns = c->profile->work.start_ns[copy.kernel];
        if (!hs_work_does(c->a, copy.kernel, HS_UPLOADS) || start_ns < since_ns || kind_of(c, &copy) != kind)
            continue;
        hs_row call = copy.op != HS_NONE ? copy.op : c->a->launch[copy.kernel];
        /* An operator that also waits for earlier kernels, or does other work, is not held up by the copy for
         * so long. */
        int64_t ns =
            kind == HS_H2D_SMALL && call != HS_NONE ? hs_min(events->dur_ns[call], 5 * SMALL_NS) : copy.ns;
        hs_line_costs_add(&tally, c, hs_event_scope(c->a, call), ns, scale * hs_cost_share(c, start_ns, ns));
    }
    return tally;
}
