#include "diagnose/context.h"

#include "analyze/attribution.h"

#include <math.h>

#define LEAST_UNWAITED 0.1

static const hs_device *busiest_device(const hs_analysis *a) {
    const hs_device *busiest = NULL;
    for (size_t i = 0; i < a->devices.len; i++)
        busiest = !busiest || a->devices.at[i].busy_ns > busiest->busy_ns ? &a->devices.at[i] : busiest;
    return busiest;
}

static int64_t first_step_end_ns(const hs_steps *steps) {
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].series == HS_SERIES_MAIN)
            return steps->list.at[i].end_ns;
    return INT64_MAX;
}

bool hs_diagnose_rank(const hs_analysis *a, const hs_launch *launch, hs_view *view, hs_findings *out,
                      hs_rank_costs *costs) {
    hs_rule_context c = {
        .a = a,
        .profile = a->profile,
        .launch = launch,
        .steps = &a->steps.series[HS_SERIES_MAIN],
        .settled_ns = first_step_end_ns(&a->steps),
        .device = busiest_device(a),
        .growth = hs_growth_of(a->profile, &a->steps),
        .totals = hs_costs_inclusive(a),
        .explained = hs_new(bool, a->profile->scopes.len),
        .unwaited = 1,
        .out = out,
    };
    for (const hs_series *series = a->steps.series; series < a->steps.series + HS_SERIES_COUNT; series++) {
        c.run_ns += series->mean_ns * series->count;
        if (!series->hand_fed)
            hs_context_subtract_stall(&c, hs_share(series->phase_ns[HS_PHASE_FETCH], series->mean_ns) *
                                              series->run_share);
    }
    bool ok = c.totals && c.explained && hs_cost_weigh_windows(&c) && hs_drift_measure(&a->steps, &c.drift);
    for (size_t i = 0; ok && i < hs_rule_count; i++) {
        c.rule = hs_rules[i];
        ok = !c.rule->check || c.rule->check(&c);
    }
    ok = ok && (!view || hs_classifier_findings_add(&c, view));
    if (ok)
        *costs = hs_rank_costs_of(&c);
    free(c.totals);
    free(c.weights);
    free(c.explained);
    return ok;
}

static void relate_clues(const hs_rule_context *c, hs_finding *finding, hs_place to) {
    const hs_profile *p = c->profile;
    for (size_t i = 0; to.file && i < p->clues.len; i++) {
        const hs_clue *clue = &p->clues.at[i];
        if (clue->kind == HS_CLUE_RELATED && clue->number == to.line &&
            strcmp(hs_name(p, clue->text), to.file) == 0)
            hs_finding_relate(finding, hs_locate_observation(c, clue), hs_name(p, clue->name));
    }
}

static void place_remedy(const hs_rule_context *c, hs_remedy *remedy, hs_place otherwise) {
    remedy->lines[0] = hs_place_or(remedy->lines[0], otherwise);
    hs_scope_id scope = hs_context_model_call(c, INT64_MAX);
    for (size_t i = 0; i < HS_COUNT(remedy->loop); i++) {
        if ((scope = hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE)) == HS_NONE)
            return;
        remedy->loop[i] = hs_location_of(c->profile, scope);
        scope = c->profile->scopes.at[scope].parent;
    }
}

bool hs_rule_add_finding(hs_rule_context *c, hs_finding *finding) {
    finding->rule = c->rule;
    if (finding->remedy.name)
        place_remedy(c, &finding->remedy, finding->at);
    if (finding->relate_constants)
        relate_clues(c, finding, finding->at);
    hs_finding_append_estimate(finding);
    return hs_findings_add(c->findings, finding);
}

void hs_context_subtract_stall(hs_rule_context *c, double share) {
    c->active_share = fmax(LEAST_UNWAITED, c->active_share - share);
}

void hs_context_claim_lines(hs_rule_context *c, hs_str file, uint32_t first, uint32_t last) {
    const hs_profile *p = c->profile;
    for (hs_scope_id id = 0; id < p->scopes.len; id++)
        c->claimed[id] |= hs_scope_under_lines(p, id, file, first, last);
}
