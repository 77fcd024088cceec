/* table_scopes.c: the tables by module, function and line. A scope's own cost goes to the self values of the
 * row of the innermost module or line at or around it. A row's totals include every scope inside, and count
 * each once, even under recursion. The values for the whole run come from the cost table. */
#include "analyze/attribution.h"
#include "analyze/costs/line_sums.h"
#include "query/table.h"

typedef struct {
    hs_table *table;
    const hs_analysis *a;
    hs_map sources;   /* (file, line) to the line's text. */
    uint32_t *row_of; /* For each scope, its own row, or its nearest ancestor's, or HS_NONE. */
    hs_text name;     /* Scratch space. */
} table_builder;

/* The row of a scope in the table by line. HS_NONE if out of memory. */
static uint32_t find_line_row(table_builder *b, const hs_scope *scope) {
    const hs_profile *p = b->a->profile;
    const char *file = hs_name(p, scope->file);
    hs_text_clear(&b->name);
    hs_text_printf(&b->name, "%s:%u", file, scope->line);
    if (b->name.failed)
        return HS_NONE;
    hs_row_key key = {
        .name = hs_text_string(&b->name), .file = file, .line = scope->line, .kind = HS_ROW_SCOPE};
    uint32_t index = hs_table_find_row(b->table, key);
    if (index == HS_NONE || b->table->rows.at[index].function[0])
        return index;
    hs_table_row *row = &b->table->rows.at[index];
    hs_str source = hs_map_get(&b->sources, hs_key(scope->file, scope->line));
    const char *text = hs_name(p, source == HS_NONE ? 0 : source);
    row->function = hs_table_keep_text(b->table, hs_name(p, scope->name));
    row->source = hs_table_keep_text(b->table, text + strspn(text, " \t"));
    return row->function && row->source ? index : HS_NONE;
}

/* HS_NONE if out of memory. */
static uint32_t find_row(table_builder *b, const hs_scope *scope) {
    if (b->table->by == HS_BY_LINE)
        return find_line_row(b, scope);
    const hs_profile *p = b->a->profile;
    return hs_table_find_row(b->table, (hs_row_key){.name = hs_name(p, scope->name),
                                                    .file = hs_name(p, scope->file),
                                                    .line = scope->first_line,
                                                    .kind = HS_ROW_SCOPE});
}

/* Whether an ancestor of the scope has the same row, whose totals then include the scope already. */
static bool is_recursive(const table_builder *b, hs_scope_id id) {
    const hs_scope *scopes = b->a->profile->scopes.at;
    for (hs_scope_id ancestor = scopes[id].parent; ancestor != HS_NONE; ancestor = scopes[ancestor].parent)
        if (b->row_of[ancestor] == b->row_of[id])
            return true;
    return false;
}

static bool gets_own_row(const hs_table *table, const hs_scope *scope, const hs_cost *total) {
    hs_scope_kind kind = table->by == HS_BY_MODULE ? HS_SCOPE_MODULE : HS_SCOPE_LINE;
    bool has_run = total->self_ns || scope->hits;
    return scope->kind == kind && has_run;
}

static void add_self_values(int64_t *value, const hs_scope *scope, const hs_cost *own) {
    /* The time between autograd's nodes is spent in its C++ engine, not in Python. */
    bool is_autograd = scope->kind == HS_SCOPE_SPAN && scope->line == HS_SPAN_BACKWARD;
    if (!is_autograd)
        value[HS_PYTHON_NS] += hs_max(0, own->self_ns - own->op_ns);
    value[HS_SELF_CPU_NS] += own->self_ns;
    value[HS_SELF_DEVICE_NS] += own->device_ns;
    value[HS_SELF_CPU_BYTES] += own->host_bytes;
    value[HS_SELF_DEVICE_BYTES] += own->device_bytes;
}

static void add_total_values(int64_t *value, const hs_cost *total) {
    value[HS_CPU_NS] += total->self_ns;
    value[HS_BACKWARD_NS] += total->backward_ns;
    value[HS_DEVICE_NS] += total->device_ns;
    value[HS_CPU_BYTES] += total->host_bytes;
    value[HS_DEVICE_BYTES] += total->device_bytes;
}

static void add_module_run_time(table_builder *b, hs_scope_id id) {
    const hs_scope *scopes = b->a->profile->scopes.at;
    int64_t ns = b->a->table.scope_ns[id];
    b->table->rows.at[b->row_of[id]].value[HS_RUN_NS] += ns;
    for (hs_scope_id outer = id; ns && outer != HS_NONE; outer = scopes[outer].parent)
        if (b->row_of[outer] != HS_NONE && scopes[outer].kind == HS_SCOPE_MODULE && !is_recursive(b, outer))
            b->table->rows.at[b->row_of[outer]].value[HS_TOTAL_RUN_NS] += ns;
}

/* `total` is the scope's cost with all its descendants. The scope's parent must have been added. */
static bool add_scope(table_builder *b, hs_scope_id id, const hs_cost *total) {
    const hs_scope *scope = &b->a->profile->scopes.at[id];
    bool has_own_row = gets_own_row(b->table, scope, total);
    if (has_own_row) {
        b->row_of[id] = find_row(b, scope);
        if (b->row_of[id] == HS_NONE)
            return false;
    } else if (scope->parent != HS_NONE) {
        b->row_of[id] = b->row_of[scope->parent];
    }
    if (b->row_of[id] == HS_NONE)
        return true;
    int64_t *value = b->table->rows.at[b->row_of[id]].value;
    add_self_values(value, scope, &b->a->costs[id]);
    if (b->table->by == HS_BY_MODULE)
        add_module_run_time(b, id);
    if (!has_own_row)
        return true;
    value[HS_CALLS] += b->table->by == HS_BY_FUNCTION ? scope->calls : scope->hits;
    if (!is_recursive(b, id))
        add_total_values(value, total);
    return true;
}

/* Adds sums of the cost table to the measure `self`. A function's total is that of its lines. */
static bool add_sums(table_builder *b, const hs_line_sums *sums, hs_measure self, bool with_totals) {
    const hs_profile *p = b->a->profile;
    for (const hs_line_sum *sum = sums->rows.at; sum != hs_vec_end(&sums->rows); sum++) {
        hs_row_key library = {hs_name(p, sum->function), NULL, hs_name(p, sum->file), sum->line,
                              HS_ROW_SCOPE};
        uint32_t index = sum->at.scope == HS_NONE ? hs_table_find_row(b->table, library)
                                                  : find_row(b, &p->scopes.at[sum->at.scope]);
        if (index == HS_NONE)
            return false;
        hs_table_row *row = &b->table->rows.at[index];
        if (self == HS_RUN_NS && sum->self_ns > row->value[self] / 2)
            row->activity =
                hs_activity_key(&b->a->table.totals, hs_largest_of(sum->activity_ns, HS_ACTIVITIES));
        if (self != HS_MEASURES)
            row->value[self] += sum->self_ns;
        if (with_totals)
            row->value[HS_TOTAL_RUN_NS] += sum->total_ns;
    }
    return true;
}

/* For each cell, the time that no package's function has. The caller frees it. */
static int64_t *time_outside_packages(const hs_analysis *a) {
    const hs_cost_table *costs = &a->table;
    int64_t *cell_ns = hs_new(int64_t, costs->cells.len);
    for (size_t i = 0; cell_ns && i < costs->cells.len; i++)
        cell_ns[i] = costs->cells.at[i].ns;
    for (const hs_library_cost *cost = costs->library.at; cell_ns && cost != hs_vec_end(&costs->library);
         cost++)
        if (cost->frame != HS_NONE && a->profile->stacks.frames.at[cost->frame].caller != HS_NONE)
            cell_ns[cost->cell] -= hs_library_cost_ns(cost);
    return cell_ns;
}

/* Packages' functions get rows of their own, so their time is not that of the user's function too. */
static bool add_functions_run_time(table_builder *b, const hs_line_sums *lines) {
    hs_line_sums own = {0}, library = {0};
    int64_t *cell_ns = time_outside_packages(b->a);
    bool ok = cell_ns && hs_sum_by_line(b->a, cell_ns, &own) &&
              hs_sum_by_library_function(b->a, NULL, false, &library) &&
              add_sums(b, lines, HS_MEASURES, true) && add_sums(b, &own, HS_RUN_NS, false) &&
              add_sums(b, &library, HS_RUN_NS, true);
    free(cell_ns);
    hs_line_sums_free(&own);
    hs_line_sums_free(&library);
    return ok;
}

static bool add_run_time(table_builder *b) {
    hs_line_sums lines = {0}, workers = {0};
    int64_t busy_ns;
    bool ok = hs_sum_by_line(b->a, NULL, &lines) &&
              hs_sum_workers_by_line(b->a->profile, 0, &workers, &busy_ns) &&
              (b->table->by == HS_BY_LINE ? add_sums(b, &lines, HS_RUN_NS, true)
                                          : add_functions_run_time(b, &lines)) &&
              add_sums(b, &workers, HS_WORKER_NS, false);
    hs_line_sums_free(&lines);
    hs_line_sums_free(&workers);
    return ok;
}

bool hs_table_add_scopes(hs_table *table, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    table_builder b = {.table = table, .a = a, .row_of = hs_new_ids(p->scopes.len)};
    hs_cost *totals = hs_costs_inclusive(a);
    bool ok = totals && b.row_of && hs_profile_sources(p, &b.sources);
    for (hs_scope_id id = 0; ok && id < p->scopes.len; id++)
        ok = add_scope(&b, id, &totals[id]);
    ok = ok && (table->by == HS_BY_MODULE || add_run_time(&b));
    free(totals);
    free(b.row_of);
    hs_map_free(&b.sources);
    hs_text_free(&b.name);
    return ok;
}
