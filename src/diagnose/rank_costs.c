/* rank_costs.c: measures a rank's lines, phases and collectives, leaving out its waits for other ranks. */
#include "diagnose/rank_costs.h"

#include "analyze/steps/gpu_clock.h"
#include "diagnose/claim.h"
#include "diagnose/cost_model.h"
#include "diagnose/locations.h"

static void measure_lines(const hs_rule_context *c, hs_rank_costs *costs) {
    const hs_cost_table *table = &c->a->table;
    int64_t *step_ns = hs_new(int64_t, table->cells.len);
    for (size_t i = 0; step_ns && i < table->cells.len; i++) {
        const hs_cost_cell *cell = &table->cells.at[i];
        if (cell->part.series < HS_SERIES_COUNT && cell->part.stall != HS_STALL_WAIT)
            step_ns[i] = cell->steady_ns / hs_max(1, c->steps->count);
    }
    hs_line_sums sums = {0};
    bool ok = step_ns && hs_sum_by_line(c->a, step_ns, &sums);
    for (size_t i = 0; ok && i < sums.rows.len && i < HS_COUNT(costs->lines); i++) {
        costs->lines[i].location = hs_location_of(c->profile, sums.rows.at[i].at.scope);
        costs->lines[i].ns = sums.rows.at[i].self_ns;
    }
    c->claims->failed |= !ok;
    hs_line_sums_free(&sums);
    free(step_ns);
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
    hs_claim calls = {0};
    int64_t in_backward = 0;
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        if (!hs_event_is(c->a, row, HS_IS_COLLECTIVE_START))
            continue;
        bool is_backward = c->a->outer_op[row] != HS_NONE && hs_event_is_backward(c->a, c->a->outer_op[row]);
        in_backward += is_backward;
        hs_claim_event(&calls, c, hs_event_probe_ns(&p->events, row), 0, is_backward ? 0 : 1);
    }
    costs->collectives = hs_share(hs_max(calls.count, count_collective_kernels(c)), costs->profiled_steps);
    costs->collectives_in_backward = in_backward * 2 > calls.count;

    /* Collectives inside backward have no line of their own. With gradient accumulation the fix belongs at
     * the call of backward(), and otherwise where DistributedDataParallel is made. */
    hs_location fallback = hs_locate_observation(c, hs_profile_observation(p, HS_OBS_BACKWARD));
    if (costs->backwards <= 1.5)
        fallback = hs_location_or(hs_locate_config_site(c, "ddp", 0), fallback);
    hs_scope_id line = costs->collectives_in_backward ? HS_NONE : hs_claim_top_lines(&calls, c).at[0];
    costs->collectives_at = hs_location_or(hs_location_of(p, line), fallback);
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
