/* line_costs.c: costs by source line. A line has a scope for each call path that leads to it, so lines are
 * told apart by file and line number. */
#include "diagnose/line_costs.h"

#include "analyze/attribution.h"
#include "analyze/steps/gpu_clock.h"

enum { MAX_LINES_SHOWN = 3 };

/* The memory behind one hs_line_costs. */
typedef struct hs_line_table {
    struct hs_line_table *next; /* In the pool. */
    hs_map index;               /* From a line's key to its position in `lines`. Sorting outdates it. */
    HS_VEC(hs_line_cost) lines;
} line_table;

bool hs_line_costs_pool_release(hs_line_costs_pool *pool) {
    while (pool->tables) {
        line_table *table = pool->tables;
        pool->tables = table->next;
        hs_map_free(&table->index);
        hs_vec_free(&table->lines);
        free(table);
    }
    return !pool->failed;
}

static uint64_t line_key(const hs_profile *p, hs_scope_id line) {
    return line == HS_NONE ? UINT64_MAX : hs_key(p->scopes.at[line].file, p->scopes.at[line].line);
}

/* Returns the entry under `key`, which is zeroed if it is new; or NULL if out of memory. */
static hs_line_cost *entry_for(hs_line_costs *costs, hs_line_costs_pool *pool, uint64_t key) {
    if (!costs->table) {
        costs->table = calloc(1, sizeof *costs->table);
        if (!costs->table)
            return NULL;
        costs->table->next = pool->tables;
        pool->tables = costs->table;
    }
    line_table *table = costs->table;
    assert(costs->len == table->lines.len);
    hs_line_cost *entry = hs_map_item(&table->index, key, &table->lines);
    costs->lines = table->lines.at;
    costs->len = table->lines.len;
    return entry;
}

static void accumulate(hs_line_cost *sum, hs_line_cost cost) {
    sum->count += cost.count;
    sum->ns += cost.ns;
    sum->share += cost.share;
}

void hs_line_costs_add_line(hs_line_costs *costs, const hs_rule_context *c, hs_line_cost cost) {
    assert(!costs->is_sorted && cost.count > 0);
    accumulate(&costs->all, cost);
    hs_line_cost *entry = entry_for(costs, c->line_costs_pool, line_key(c->profile, cost.scope));
    if (!entry)
        c->line_costs_pool->failed = true;
    else if (entry->count)
        accumulate(entry, cost);
    else
        *entry = cost;
}

void hs_line_costs_add(hs_line_costs *costs, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share) {
    hs_scope_id line = c->profile->recorded ? hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE) : HS_NONE;
    hs_line_costs_add_line(costs, c, (hs_line_cost){line, 1, ns, share});
}

const hs_line_cost *hs_line_costs_find(const hs_line_costs *costs, const hs_rule_context *c,
                                       hs_line_cost cost) {
    assert(!costs->is_sorted);
    uint32_t index =
        costs->table ? hs_map_get(&costs->table->index, line_key(c->profile, cost.scope)) : HS_NONE;
    return index == HS_NONE ? NULL : &costs->lines[index];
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
    if (!costs->is_sorted)
        qsort(costs->lines, costs->len, sizeof *costs->lines, costlier_first);
    costs->is_sorted = true;
    return costs->lines[0];
}

void hs_line_costs_locate(hs_line_costs *costs, const hs_rule_context *c, hs_finding *finding) {
    finding->at = hs_location_of(c->profile, hs_line_costs_top(costs).scope);
    for (size_t i = 1; i < costs->len && i < MAX_LINES_SHOWN && costs->lines[i].share * 5 >= costs->all.share;
         i++)
        hs_finding_relate(finding, hs_location_of(c->profile, costs->lines[i].scope), "this line too");
}

void hs_line_costs_claim(const hs_line_costs *costs, hs_rule_context *c) {
    for (size_t i = 0; i < costs->len; i++)
        if (costs->lines[i].scope != HS_NONE)
            c->claimed[costs->lines[i].scope] = true;
}

hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_stall_kind kind) {
    const hs_profile *p = c->profile;
    const hs_steps *steps = &c->a->steps;
    hs_line_costs costs = {0};
    int64_t last_end_ns = 0;
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].whole)
            last_end_ns = hs_max(last_end_ns, steps->list.at[i].end_ns);
    for (size_t i = 0; last_end_ns && i < p->stall_events.len; i++) {
        const hs_stall_event *stall = &p->stall_events.at[i];
        if (stall->kind != kind || stall->start_ns < c->first_step_end_ns || stall->start_ns >= last_end_ns)
            continue;
        int64_t ns = hs_gpu_clock_exposed_ns(p, stall->start_ns, stall->dur_ns);
        hs_line_costs_add(&costs, c, stall->scope, ns, hs_share(ns, c->run_ns));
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
        uint32_t *first = hs_map_slot(&first_scopes, line_key(p, line));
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
