/* driver.c: builds the context for one rank, and runs the rules on it. */
#include "diagnose/driver.h"

#include "analyze/attribution.h"
#include "diagnose/rule.h"

static const hs_device *busiest_device(const hs_analysis *a) {
    const hs_device *busiest = NULL;
    for (size_t i = 0; i < a->devices.len; i++)
        if (!busiest || a->devices.at[i].busy_ns > busiest->busy_ns)
            busiest = &a->devices.at[i];
    return busiest;
}

static int64_t first_step_end_ns(const hs_steps *steps) {
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].series == HS_SERIES_MAIN)
            return steps->list.at[i].end_ns;
    return INT64_MAX;
}

/* Sums the time in all steps, and takes the waits for DataLoaders off the active share. */
static void measure_run(hs_rule_context *c) {
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        const hs_step_stats *series = &c->a->steps.series[id];
        double fetch_share = hs_share(series->phase_ns[HS_PHASE_FETCH], series->mean_ns);
        c->run_ns += series->mean_ns * series->count;
        if (!series->manual_input)
            hs_context_subtract_stall(c, fetch_share * series->run_share);
    }
}

static bool run_rules(hs_rule_context *c) {
    for (size_t i = 0; i < hs_rule_count; i++) {
        c->rule = hs_rules[i];
        assert(!c->rule->check != !c->rule->check_job);
        if (c->rule->check && !c->rule->check(c))
            return false;
        if (!hs_line_costs_pool_release(c->line_costs_pool))
            return false;
    }
    return true;
}

bool hs_diagnose_rank(const hs_analysis *a, const hs_launcher_log *launcher_log, hs_predictions *predictions,
                      hs_findings *findings, hs_rank_costs *costs) {
    assert(a->stage == HS_STAGE_ALL);
    hs_line_costs_pool pool = {0};
    hs_rule_context c = {
        .a = a,
        .profile = a->profile,
        .launcher_log = launcher_log,
        .steps = &a->steps.series[HS_SERIES_MAIN],
        .first_step_end_ns = first_step_end_ns(&a->steps),
        .device = busiest_device(a),
        .on_gpu = a->devices.len || hs_profile_accelerator(a->profile),
        .memory_trend = hs_memory_trend_of(a->profile, &a->steps),
        .inclusive_costs = hs_costs_inclusive(a),
        .claimed = hs_new(bool, a->profile->scopes.len),
        .active_share = 1,
        .findings = findings,
        .line_costs_pool = &pool,
    };
    measure_run(&c);
    bool ok = c.inclusive_costs && c.claimed && hs_cost_weigh_windows(&c) &&
              hs_slowdown_trend_measure(&a->steps, &c.slowdown) && run_rules(&c);
    if (ok && predictions)
        ok = hs_classifier_findings_add(&c, predictions);
    if (ok)
        *costs = hs_rank_costs_of(&c);
    ok &= hs_line_costs_pool_release(&pool);
    free(c.inclusive_costs);
    free(c.window_weights);
    free(c.claimed);
    return ok;
}
