/* rank_costs.c: measures a rank's lines, phases and collectives, leaving out its waits for other ranks. */
#include "diagnose/rank_costs.h"

#include "analyze/attribution.h"
#include "analyze/steps/gpu_clock.h"
#include "diagnose/cost_model.h"
#include "diagnose/line_costs.h"
#include "diagnose/locations.h"

static bool is_recorder_overhead(const hs_profile *p, hs_scope_id scope) {
    hs_scope_id span = hs_scope_nearest(p, scope, HS_SCOPE_SPAN);
    return span != HS_NONE && p->scopes.at[span].line == HS_SPAN_OVERHEAD;
}

static void measure_lines(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_profile *p = c->profile;
    hs_line_costs by_line = {0};
    for (size_t i = 1; i < p->segments.len; i++) {
        hs_scope_id scope = p->segments.at[i].scope;
        if (scope == HS_NONE || is_recorder_overhead(p, scope))
            continue;
        int64_t start_ns = p->segments.at[i - 1].end_ns, end_ns = p->segments.at[i].end_ns;
        int64_t wait_ns = hs_intervals_overlap(&p->stall_intervals[HS_STALL_WAIT], start_ns, end_ns);
        int64_t own_ns = end_ns - start_ns - wait_ns;
        hs_line_costs_add(&by_line, c, scope, own_ns, hs_cost_share(c, start_ns, own_ns));
    }
    hs_line_costs_top(&by_line);
    for (size_t i = 0; i < by_line.len && i < HS_COUNT(costs->lines); i++) {
        costs->lines[i].location = hs_location_of(p, by_line.lines[i].scope);
        costs->lines[i].ns = by_line.lines[i].ns / costs->profiled_steps;
    }
}

/* A wait between two spans is in the loss if backward comes next, and otherwise between steps. */
static hs_phase phase_of_wait(const hs_profile *p, int64_t start_ns) {
    size_t begun = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, start_ns);
    const hs_span *span = begun ? &p->spans.at[begun - 1] : NULL;
    if (span && start_ns < span->start_ns + span->dur_ns)
        return hs_phase_of(span);
    if (begun < p->spans.len && p->spans.at[begun].kind == HS_SPAN_BACKWARD)
        return HS_PHASE_LOSS;
    return HS_PHASE_OTHER;
}

/* Takes the mean step's wait off the phases, in proportion to the waits that began in each. */
static void measure_phases(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_profile *p = c->profile;
    const hs_intervals *waits = &p->stall_intervals[HS_STALL_WAIT];
    int64_t waited_ns[HS_PHASES] = {0}, total_ns = 0;
    for (size_t i = 0, cursor = 0; p->spans.at && i < waits->len; i++) {
        int64_t start_ns = hs_gpu_clock_ns(p, &cursor, waits->at[i].start_ns);
        int64_t dur_ns = hs_max(0, hs_gpu_clock_ns(p, &cursor, waits->at[i].end_ns) - start_ns);
        waited_ns[phase_of_wait(p, waits->at[i].start_ns)] += dur_ns;
        total_ns += dur_ns;
    }
    for (hs_phase phase = 0; phase < HS_PHASES; phase++) {
        int64_t wait_ns = hs_scale(c->steps->wait_ns, hs_share(waited_ns[phase], total_ns));
        costs->phase_ns[phase] = hs_max(0, c->steps->phase_ns[phase] - wait_ns);
    }
}

static double backwards_per_step(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!p->recorded)
        return 1;
    int64_t count = 0;
    size_t latest = 0;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        if (!hs_event_is(c->a, row, HS_IS_COLLECTIVE_START) || !hs_context_in_span(c, row, HS_SPAN_BACKWARD))
            continue;
        size_t begun =
            hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, p->events.start_ns[row]);
        count += begun != latest;
        latest = begun;
    }
    return hs_share(count, hs_cost_profiled_steps(c));
}

static int64_t count_collective_kernels(const hs_rule_context *c) {
    const hs_gpu_events *gpu = &c->profile->gpu_events;
    int64_t count = 0;
    for (hs_row row = 0; row < gpu->rows.len; row++)
        count += gpu->kind[row] == HS_GPU_EVENT_KERNEL && c->a->op_classes[gpu->name[row]] & HS_IS_COLLECTIVE;
    return count;
}

static void measure_collectives(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_profile *p = c->profile;
    hs_line_costs calls = {0};
    int64_t in_backward = 0;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        if (!hs_event_is(c->a, row, HS_IS_COLLECTIVE_START))
            continue;
        bool is_backward = c->a->outer_op[row] != HS_NONE && hs_event_is_backward(c->a, c->a->outer_op[row]);
        in_backward += is_backward;
        hs_line_costs_add(&calls, c, is_backward ? HS_NONE : hs_event_scope(c->a, row), 1, 1);
    }
    costs->collectives =
        hs_share(hs_max(calls.all.count, count_collective_kernels(c)), costs->profiled_steps);
    costs->collectives_in_backward = in_backward * 2 > calls.all.count;

    /* Collectives inside backward have no line of their own. With gradient accumulation the fix belongs at
     * the call of backward(), and otherwise where DistributedDataParallel is made. */
    hs_location fallback = hs_locate_observation(c, hs_profile_observation(p, HS_OBS_BACKWARD));
    if (costs->backwards <= 1.5)
        fallback = hs_location_or(hs_locate_config_site(c, "ddp", 0), fallback);
    costs->collectives_at = hs_location_or(hs_location_of(p, hs_line_costs_top(&calls).scope), fallback);
}

hs_rank_costs hs_rank_costs_of(const hs_rule_context *c) {
    hs_rank_costs costs = {
        .batch_at = hs_location_or(hs_locate_config_site(c, "shard", 0), hs_locate_batch_size(c)),
        .not_computing_share = hs_cost_not_computing_share(c),
        .backwards = backwards_per_step(c),
        .profiled_steps = hs_cost_profiled_steps(c),
    };
    measure_phases(c, &costs);
    measure_collectives(c, &costs);
    if (c->profile->recorded && c->profile->world_size > 1)
        measure_lines(c, &costs);
    return costs;
}
