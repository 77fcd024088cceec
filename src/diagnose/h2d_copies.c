/* h2d_copies.c: finds and classifies the copies from the host to the GPU. */
#include "diagnose/h2d_copies.h"

#include "analyze/shapes.h"
#include "diagnose/cost_model.h"

#define SMALL_COPY_NS (20 * HS_US)
/* A call that takes longer than this for a small copy also waits for earlier kernels, or does other work. */
#define MAX_SMALL_CALL_NS (5 * SMALL_COPY_NS)

/* Whether a copy outside the forward pass cannot be the batch in some other shape: the loop has no
 * DataLoader, or the copy does not lie between the fetch and the model's call. A trace's spans are too rough
 * to tell. */
static bool is_apart_from_batch(const hs_rule_context *c, hs_row op) {
    const hs_profile *p = c->profile;
    size_t next = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, p->events.start_ns[op]);
    if (!p->recorded || next == p->spans.len || hs_context_in_span(c, op, HS_SPAN_FETCH))
        return false;
    return c->a->steps.phase_before_span[next] != HS_PHASE_PREP;
}

static hs_h2d_kind kind_of(const hs_rule_context *c, const hs_compute_event *copy) {
    if (copy->ns < SMALL_COPY_NS)
        return HS_H2D_SMALL;
    hs_dims shape = copy->op == HS_NONE ? (hs_dims){0} : hs_data_shape(c->profile, copy->op);
    double batch = c->steps->samples;
    bool lacks_batch_size = shape.len && batch > 0 && shape.at[0] != batch && shape.at[1] != batch &&
                            shape.at[0] * shape.at[1] != batch;
    if (lacks_batch_size &&
        (hs_context_in_span(c, copy->op, HS_SPAN_FORWARD) || is_apart_from_batch(c, copy->op)))
        return HS_H2D_CONSTANT;
    const char *name = hs_name(c->profile, c->profile->gpu_events.name[copy->kernel]);
    return strstr(name, "Pageable") ? HS_H2D_PAGEABLE : HS_H2D_OTHER;
}

hs_claim hs_h2d_copies(const hs_rule_context *c, hs_h2d_kind kind) {
    const hs_steps *steps = &c->a->steps;
    hs_claim costs = {0};
    if (!c->device)
        return costs;
    /* A trace's first step may also move the model to the GPU. Skip that step, and scale the others up. */
    int64_t since_ns = !c->profile->recorded && steps->list.len > 1 ? steps->list.at->end_ns : INT64_MIN;
    double scale = since_ns == INT64_MIN ? 1 : hs_share(c->steps->count, c->steps->count - 1);
    for (hs_compute_event copy = {0}; hs_cost_next_compute_event(c, &copy);) {
        int64_t start_ns = c->profile->gpu_events.start_ns[copy.kernel];
        if (!hs_gpu_event_is(c->a, copy.kernel, HS_KERNEL_H2D) || start_ns < since_ns ||
            kind_of(c, &copy) != kind)
            continue;
        hs_row call = copy.op != HS_NONE ? copy.op : c->a->launch[copy.kernel];
        int64_t ns = copy.ns;
        if (kind == HS_H2D_SMALL && call != HS_NONE)
            ns = hs_min(c->profile->events.dur_ns[call], MAX_SMALL_CALL_NS);
        hs_claim_event(&costs, c, copy.time_ns, ns, scale * hs_cost_share(c, copy.time_ns, ns));
    }
    return costs;
}
