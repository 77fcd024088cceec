#include "advise/rule.h"

#include "analyze/attribute.h"

/* Causes come before the symptoms that they explain. */
static hs_rule *const rules[] = {hs_rule_python_loop, hs_rule_data_loading, hs_rule_tiny_batch,
                                 hs_rule_missing_no_grad, hs_rule_nonfinite_gradient};

static double unwaited_share(const hs_steps *steps) {
    double share = 1;
    for (const hs_series *series = steps->series; series < steps->series + HS_SERIES_COUNT; series++)
        if (!series->hand_fed)
            share -= hs_share(series->phase_ns[HS_PHASE_FETCH], series->mean_ns) * series->run_share;
    return share > 0.1 ? share : 0.1;
}

bool hs_advise(const hs_analysis *a, hs_findings *out) {
    hs_case c = {a,
                 a->profile,
                 hs_costs_inclusive(a),
                 hs_new(bool, a->profile->scopes.len),
                 unwaited_share(&a->steps),
                 out};
    bool ok = c.totals && c.explained;
    for (size_t i = 0; ok && i < HS_COUNT(rules); i++)
        ok = rules[i](&c);
    free(c.totals);
    free(c.explained);
    return ok;
}

const hs_loader *hs_case_loader(const hs_case *c, uint32_t number) {
    for (size_t i = c->profile->loaders.len; i-- > 0;)
        if (c->profile->loaders.at[i].number == number)
            return &c->profile->loaders.at[i];
    return NULL;
}

hs_scope_id hs_case_hottest_line(const hs_case *c, const bool *chosen, int64_t *function_ns, bool *ok) {
    const hs_profile *p = c->profile;
    hs_map first_of = {0};
    int64_t *line_ns = hs_new(int64_t, p->scopes.len);
    hs_scope_id hottest = HS_NONE;
    *ok = *ok && line_ns;
    for (hs_scope_id id = 0; *ok && id < p->scopes.len; id++) {
        hs_scope_id line = chosen[id] ? hs_scope_nearest(p, id, HS_SCOPE_LINE) : HS_NONE;
        if (line == HS_NONE || !chosen[line])
            continue;
        uint32_t *first = hs_map_slot(&first_of, hs_key(p->scopes.at[line].file, p->scopes.at[line].line));
        if (!(*ok = first))
            break;
        *first = *first == HS_NONE ? line : *first;
        line_ns[*first] += c->a->costs[id].self_ns;
        if (hottest == HS_NONE || line_ns[*first] > line_ns[hottest])
            hottest = *first;
    }
    *function_ns = 0;
    for (hs_scope_id id = 0; hottest != HS_NONE && id < p->scopes.len; id++)
        if (p->scopes.at[id].file == p->scopes.at[hottest].file &&
            p->scopes.at[id].first_line == p->scopes.at[hottest].first_line)
            *function_ns += line_ns[id];
    hs_map_free(&first_of);
    free(line_ns);
    return hottest;
}
