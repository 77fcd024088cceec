/* line_costs.c: costs by source line. A line has a scope for each call path that leads to it, so lines are
 * told apart by file and line number. */
#include "diagnose/line_costs.h"

#include "analyze/attribution.h"

enum { MAX_LINES_SHOWN = 3 };

static bool on_one_line(const hs_profile *p, hs_scope_id a, hs_scope_id b) {
    return a == b || (a != HS_NONE && b != HS_NONE && p->scopes.at[a].file == p->scopes.at[b].file &&
                      p->scopes.at[a].line == p->scopes.at[b].line);
}

static void add_to(hs_line_cost *sum, int64_t ns, double share) {
    sum->count++;
    sum->ns += ns;
    sum->share += share;
}

void hs_line_costs_add(hs_line_costs *costs, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share) {
    scope = c->profile->recorded ? hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE) : HS_NONE;
    add_to(&costs->all, ns, share);
    hs_line_cost *cheapest = costs->lines;
    for (hs_line_cost *line = costs->lines; line < costs->lines + costs->len; line++) {
        if (on_one_line(c->profile, line->scope, scope)) {
            add_to(line, ns, share);
            return;
        }
        cheapest = line->ns < cheapest->ns ? line : cheapest;
    }
    *(costs->len < HS_COUNT(costs->lines) ? &costs->lines[costs->len++] : cheapest) =
        (hs_line_cost){scope, 1, ns, share};
}

static int costlier_first(const void *left, const void *right) {
    const hs_line_cost *a = left, *b = right;
    if (a->share != b->share)
        return (a->share < b->share) - (a->share > b->share);
    return (a->ns < b->ns) - (a->ns > b->ns);
}

hs_line_cost hs_line_costs_top(hs_line_costs *costs) {
    if (!costs->len)
        return (hs_line_cost){HS_NONE};
    qsort(costs->lines, costs->len, sizeof *costs->lines, costlier_first);
    return costs->lines[0];
}

void hs_line_costs_locate(hs_line_costs *costs, const hs_rule_context *c, hs_finding *finding) {
    finding->at = hs_location_of(c->profile, hs_line_costs_top(costs).scope);
    for (size_t i = 1; i < costs->len && i < MAX_LINES_SHOWN && costs->lines[i].share * 5 >= costs->all.share;
         i++)
        hs_finding_relate(finding, hs_location_of(c->profile, costs->lines[i].scope), "this line too");
}

hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_episode_kind kind) {
    const hs_profile *p = c->profile;
    const hs_steps *steps = &c->a->steps;
    hs_line_costs costs = {0};
    int64_t last_end_ns = 0;
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].whole)
            last_end_ns = hs_max(last_end_ns, steps->list.at[i].end_ns);
    for (size_t i = 0; last_end_ns && i < p->pauses.len; i++) {
        const hs_pause *stall = &p->pauses.at[i];
        if (stall->kind == kind && stall->start_ns >= c->first_step_end_ns && stall->start_ns < last_end_ns)
            hs_line_costs_add(&costs, c, stall->scope, stall->dur_ns, hs_share(stall->dur_ns, c->run_ns));
    }
    return costs;
}

/* Sums the entries of `line_ns` for all scopes in the same function as `line`. */
static int64_t sum_over_function(const hs_profile *p, const int64_t *line_ns, const hs_scope *line) {
    int64_t ns = 0;
    for (hs_scope_id id = 0; id < p->scopes.len; id++)
        if (p->scopes.at[id].file == line->file && p->scopes.at[id].first_line == line->first_line)
            ns += line_ns[id];
    return ns;
}

hs_scope_id hs_line_costs_hottest(const hs_rule_context *c, const bool *chosen, int64_t *function_ns,
                                  bool *ok) {
    const hs_profile *p = c->profile;
    hs_map first_scopes = {0};                         /* From a file and a line to the line's first scope. */
    int64_t *line_ns = hs_new(int64_t, p->scopes.len); /* Each line's sum, under its first scope. */
    hs_scope_id hottest = HS_NONE;
    *ok = *ok && line_ns;
    for (hs_scope_id id = 0; *ok && id < p->scopes.len; id++) {
        hs_scope_id line = chosen[id] ? hs_scope_nearest(p, id, HS_SCOPE_LINE) : HS_NONE;
        if (line == HS_NONE || !chosen[line])
            continue;
        uint32_t *first =
            hs_map_slot(&first_scopes, hs_key(p->scopes.at[line].file, p->scopes.at[line].line));
        if (!first) {
            *ok = false;
            break;
        }
        if (*first == HS_NONE)
            *first = line;
        line_ns[*first] += c->a->costs[id].self_ns;
        if (hottest == HS_NONE || line_ns[*first] > line_ns[hottest])
            hottest = *first;
    }
    *function_ns = hottest == HS_NONE ? 0 : sum_over_function(p, line_ns, &p->scopes.at[hottest]);
    hs_map_free(&first_scopes);
    free(line_ns);
    return hottest;
}
