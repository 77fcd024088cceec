/* The tables by module, function and line. A row's self values are those of the scopes that have it as their
 * innermost one of that kind; its totals include every scope inside, once, even under recursion. */
#include "analyze/attribution.h"
#include "query/table.h"

typedef struct {
    hs_table *table;
    const hs_analysis *a;
    hs_map sources;   /* (file, line) to its text. */
    uint32_t *row_of; /* For each scope, the row of the nearest scope that has one. */
    hs_text name;
} adder;

/* HS_NONE for lack of memory. */
static uint32_t find_row(adder *t, const hs_scope *scope) {
    const hs_profile *p = t->a->profile;
    hs_row_key key = {.name = hs_name(p, scope->name), .file = hs_name(p, scope->file), .kind = HS_ROW_SCOPE};
    if (t->table->by != HS_BY_LINE) {
        key.line = scope->first_line;
        return hs_table_find(t->table, key);
    }
    hs_text_clear(&t->name);
    hs_text_printf(&t->name, "%s:%u", key.file, scope->line);
    key.name = hs_text_string(&t->name);
    key.line = scope->line;
    uint32_t index = t->name.failed ? HS_NONE : hs_table_find(t->table, key);
    if (index == HS_NONE || t->table->rows.at[index].function[0])
        return index;
    hs_table_row *row = &t->table->rows.at[index];
    hs_str source = hs_map_get(&t->sources, hs_key(scope->file, scope->line));
    const char *text = hs_name(p, source == HS_NONE ? 0 : source);
    row->function = hs_table_keep(t->table, hs_name(p, scope->name));
    row->source = hs_table_keep(t->table, text + strspn(text, " \t"));
    return row->function && row->source ? index : HS_NONE;
}

static bool is_recursive(const adder *t, hs_scope_id id) {
    enum { FARTHEST = 4096 }; /* Past Python's own limit; keeps a damaged tree from costing quadratic time. */
    const hs_scope *scopes = t->a->profile->scopes.at;
    hs_scope_id up = scopes[id].parent;
    for (int climbed = 0; up != HS_NONE && climbed < FARTHEST; climbed++, up = scopes[up].parent)
        if (t->row_of[up] == t->row_of[id])
            return true;
    return false;
}

static bool add_scope(adder *t, hs_scope_id id, const hs_cost *total) {
    const hs_scope *scope = &t->a->profile->scopes.at[id];
    bool has_row = scope->kind == (t->table->by == HS_BY_MODULE ? HS_SCOPE_MODULE : HS_SCOPE_LINE) &&
                   (total->self_ns || scope->hits) && !(scope->worker_of && t->table->no_workers);
    t->row_of[id] = has_row                    ? find_row(t, scope)
                    : scope->parent == HS_NONE ? HS_NONE
                                               : t->row_of[scope->parent];
    if (t->row_of[id] == HS_NONE)
        return !has_row;
    int64_t *value = t->table->rows.at[t->row_of[id]].value;
    const hs_cost *own = &t->a->costs[id];
    bool is_engine = scope->kind == HS_SCOPE_ACTIVITY && scope->line == HS_SPAN_BACKWARD;
    value[HS_SELF_CPU_NS] += own->self_ns;
    value[HS_PYTHON_NS] += is_engine ? 0 : hs_max(0, own->self_ns - own->op_ns);
    value[HS_SELF_DEVICE_NS] += own->device_ns;
    value[HS_SELF_CPU_BYTES] += own->host_bytes;
    value[HS_SELF_DEVICE_BYTES] += own->device_bytes;
    if (!has_row)
        return true;
    value[HS_CALLS] += t->table->by == HS_BY_FUNCTION ? scope->calls : scope->hits;
    if (!is_recursive(t, id)) {
        value[HS_CPU_NS] += total->self_ns;
        value[HS_BACKWARD_NS] += total->backward_ns;
        value[HS_DEVICE_NS] += total->device_ns;
        value[HS_CPU_BYTES] += total->host_bytes;
        value[HS_DEVICE_BYTES] += total->device_bytes;
    }
    return true;
}

bool hs_table_add_scopes(hs_table *table, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    adder t = {.table = table, .a = a, .row_of = hs_new_ids(p->scopes.len)};
    hs_cost *totals = hs_costs_inclusive(a);
    bool ok = totals && t.row_of && hs_profile_sources(p, &t.sources);
    for (hs_scope_id id = 0; ok && id < p->scopes.len; id++)
        ok = add_scope(&t, id, &totals[id]);
    free(totals);
    free(t.row_of);
    hs_map_free(&t.sources);
    hs_text_free(&t.name);
    return ok;
}
