#include "diagnose/rank_costs.h"

#include "analyze/attribution.h"
#include "analyze/steps/boundaries.h"
#include "diagnose/context.h"

static void list_lines(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_profile *p = c->profile;
    hs_line_costs tally = {0};
    for (size_t i = 1; i < p->segments.len; i++) {
        int64_t start_ns = p->segments.at[i - 1].end_ns, end_ns = p->segments.at[i].end_ns;
        hs_scope_id scope = p->segments.at[i].scope, activity = hs_scope_nearest(p, scope, HS_SCOPE_ACTIVITY);
        int64_t ns =
            end_ns - start_ns - hs_intervals_overlap(&p->episodes[HS_EPISODE_WAIT], start_ns, end_ns);
        if (scope != HS_NONE && (activity == HS_NONE || p->scopes.at[activity].line != HS_SPAN_OVERHEAD))
            hs_line_costs_add(&tally, c, scope, ns, hs_cost_share(c, start_ns, ns));
    }
    hs_line_costs_top(&tally);
    for (size_t i = 0; i < tally.len && i < HS_COUNT(costs->lines); i++) {
        costs->lines[i].place = hs_location_of(p, tally.lines[i].scope);
        costs->lines[i].ns = tally.lines[i].ns / hs_cost_profiled_steps(c);
    }
}

/* A wait between two spans is in the loss if backward comes next, and else after the update. */
static void take_off_waits(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_profile *p = c->profile;
    const hs_intervals *waits = &p->episodes[HS_EPISODE_WAIT];
    int64_t by_phase[HS_PHASES] = {0};
    for (size_t i = 0; p->spans.at && i < waits->len; i++) {
        const hs_interval *wait = &waits->at[i];
        size_t begun = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, wait->start_ns);
        const hs_span *span = begun ? &p->spans.at[begun - 1] : NULL;
        bool is_inside = span && wait->start_ns < span->start_ns + span->dur_ns,
             is_in_loss = begun < p->spans.len && p->spans.at[begun].kind == HS_SPAN_BACKWARD;
        by_phase[is_inside    ? hs_phase_of(span)
                 : is_in_loss ? HS_PHASE_LOSS
                              : HS_PHASE_OTHER] += wait->end_ns - wait->start_ns;
    }
    int64_t total_ns = hs_intervals_total(waits);
    for (hs_phase phase = 0; phase < HS_PHASES; phase++)
        costs->phase_ns[phase] = hs_max(
            0, c->steps->phase_ns[phase] - hs_scale(c->steps->wait_ns, hs_share(by_phase[phase], total_ns)));
}

hs_rank_costs hs_rank_costs_of(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    hs_rank_costs costs = {.batch_at =
                               hs_place_or(hs_locate_config_site(c, "shard", 0), hs_locate_batch_size(c)),
                           .profiled_steps = hs_cost_profiled_steps(c)};
    take_off_waits(c, &costs);
    hs_line_costs sends = {0};
    int64_t in_backward = 0, kernels = 0, backwards = 0;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        if (!hs_event_is(c->a, row, HS_IS_SENDING))
            continue;
        bool is_backward = c->a->outer_op[row] != HS_NONE && hs_event_is_backward(c->a, c->a->outer_op[row]);
        in_backward += is_backward;
        hs_line_costs_add(&sends, c, is_backward ? HS_NONE : hs_event_scope(c->a, row), 1, 1);
    }
    for (hs_row row = 0; row < p->work.rows.len; row++)
        kernels += p->work.kind[row] == HS_WORK_KERNEL && c->a->traits[p->work.name[row]] & HS_IS_COLLECTIVE;
    for (size_t i = 0; i < p->spans.len; i++)
        backwards += hs_span_completes(&p->spans.at[i], HS_SPAN_BACKWARD);
    costs.collectives = hs_share(hs_max(sends.all.count, kernels), hs_cost_profiled_steps(c));
    costs.backwards = p->recorded ? hs_share(backwards, c->steps->count) : 1;
    costs.collectives_in_backward = in_backward * 2 > sends.all.count;
    hs_place backward = hs_locate_observation(c, hs_profile_clue(c->profile, HS_CLUE_BACKWARD));
    costs.collectives_at = hs_place_or(
        hs_location_of(p, hs_line_costs_top(&sends).scope),
        costs.backwards > 1.5 ? backward : hs_place_or(hs_locate_config_site(c, "ddp", 0), backward));
    if (p->recorded && p->world_size > 1)
        list_lines(c, &costs);
    return costs;
}
