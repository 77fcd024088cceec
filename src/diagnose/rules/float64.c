#include "diagnose/rule.h"

#define MIN_SHARE 0.25
#define MIN_OP_NS (20 * HS_US)

static hs_precision precision_of(const hs_profile *p, hs_row row) {
    return row == HS_NONE ? HS_NO_FLOAT : p->op_args.at[p->events.op_args[row]].precision;
}

/* An outer operator may take indices or a list first, so it goes by the first inner one that has a float. */
static hs_precision precision_within(const hs_rule_context *c, hs_row op) {
    const hs_events *events = &c->profile->events;
    for (hs_row row = op;
         row < events->rows.len && row < op + 8 && events->start_ns[row] <= hs_event_end(events, op); row++)
        if (c->a->outer_op[row] == op && precision_of(c->profile, row))
            return precision_of(c->profile, row);
    return HS_NO_FLOAT;
}

/* The operator after which a forward pass goes on in double precision, though its layers began in single. */
static hs_scope_id turning_point(const hs_rule_context *c) {
    const hs_events *events = &c->profile->events;
    hs_row single = HS_NONE;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (c->a->outer_op[row] != row || hs_event_is_backward(c->a, row) ||
            hs_context_in_span(c, row, HS_SPAN_OPTIMIZER))
            continue;
        hs_precision precision = precision_of(c->profile, row);
        if (precision == HS_FLOAT64 && single != HS_NONE && hs_event_is(c->a, row, HS_IS_LAYER))
            return hs_event_scope(c->a, single);
        if (precision && precision != HS_FLOAT64)
            single = row;
    }
    return HS_NONE;
}

static bool check(hs_rule_context *c) {
    hs_claim heavy = {0};
    double share = 0, single_share = 0;
    for (hs_compute_event event = {0}; hs_cost_next_compute_event(c, &event);) {
        bool by_name = event.kernel != HS_NONE && hs_gpu_event_is(c->a, event.kernel, HS_KERNEL_FLOAT64);
        hs_precision precision = by_name               ? HS_FLOAT64
                                 : event.op == HS_NONE ? HS_NO_FLOAT
                                                       : precision_within(c, event.op);
        /* Of a small operator, next to nothing is arithmetic. */
        if (event.ns < (c->device ? 0 : hs_context_cpu_ns(c, MIN_OP_NS)) || !precision)
            continue;
        *(precision == HS_FLOAT64 ? &share : &single_share) += event.share;
        if (precision == HS_FLOAT64)
            hs_claim_compute_event(&heavy, c, &event);
    }
    if (share < MIN_SHARE * c->active_share)
        return true;
    hs_scope_id costliest = hs_claim_top_lines(&heavy, c).at[0];
    hs_location turn = hs_location_of(c->profile, turning_point(c)),
                cast = hs_locate_config_site(c, "double", 0),
                array = hs_location_or(hs_locate_config_site(c, "first double", 0),
                                       hs_locate_config_site(c, "numpy", 0));
    bool throughout = single_share < share / 10;
    hs_finding f = {
        .severity = HS_WARNING,
        .at = hs_location_or(hs_location_or(throughout ? cast : turn, hs_location_or(cast, array)),
                             hs_location_of(c->profile, costliest)),
        .saving = share / 2,
        .claim = heavy,
        .evidence = {{"run_share", share}},
    };
    hs_finding_relate(&f, cast, "double precision is asked for here");
    hs_finding_relate(&f, array, "float64 comes in here, as numpy makes it by default");
    hs_finding_relate(&f, hs_location_of(c->profile, costliest), "the costliest line");
    hs_text_printf(&f.message, "%s runs in double precision",
                   throughout ? "the model" : "a part of the model");
    hs_text_printf(
        &f.detail,
        "operators on float64 take %s of step time; on float32 they would move half the bytes, and "
        "do %s the arithmetic in the same time",
        hs_percent(share < 1 ? share : 1).text, c->device ? "at least twice" : "twice");
    hs_text_add(&f.fix, "does it need the precision? If not, cast with .float() where the data comes in, and "
                        "leave the model in float32");
    return hs_rule_add_finding(c, &f);
}

const hs_rule hs_rule_float64 = {
    .name = "float64",
    .category = HS_CATEGORY_COMPUTE,
    .summary = "Heavy operators run in double precision.",
    .why = "numpy makes float64 by default, and `model.double()` silences the error that follows. It halves "
           "the speed of a CPU, and costs most GPUs "
           "far more.",
    .evidence = "Operators on float64 take 25% of step time; on a CPU, those under 20 us do not count. The "
                "finding points at the line after which a "
                "forward pass goes on in double precision; if all of it does, at the line that asks for "
                "that. The saving is put at half.\n"
                "A trace must be taken with `record_shapes`, unless its kernels' names tell.",
    .before = "x = torch.from_numpy(features)\nmodel = Net().double()",
    .after = "x = torch.from_numpy(features).float()\nmodel = Net()",
    .check = check,
};
