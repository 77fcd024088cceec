/* step_costs.c: a recording's times on the host come from the cost table, since a window is only a few steps
 * under a profiler. Counts, bytes and kernels, and all of a trace, are what was profiled, divided by its
 * steps. */
#include "compare/runs/step_costs.h"

#include "analyze/attribution.h"
#include "analyze/costs/line_sums.h"

typedef struct {
    hs_step_costs *out;
    const hs_analysis *a;
    const hs_profile *p;
    hs_series_id series;
    hs_map index[HS_COST_DIMENSIONS]; /* From a name, or a file and a line, to its row. */
    hs_map sources;                   /* From a file and a line to the line's text. */
    double weight;                    /* As in hs_step_costs. */
    /* These turn the cost table's time for a scope into that of one step: its own, and its backward work. */
    double forward_weight, backward_weight;
} builder;

/* Returns the cost in the row for `name`, or for `line` if that is not NULL, and adds the row if it is new.
 * NULL if out of memory. */
static hs_self_cost *cost_for(builder *b, hs_cost_dimension dimension, hs_str name, const hs_scope *line) {
    uint64_t key = line ? hs_key(line->file, line->line) : name;
    hs_cost_row *row = hs_map_item(&b->index[dimension], key, &b->out->rows[dimension]);
    if (!row)
        return NULL;
    if (row->name)
        return &row->cost;
    hs_strings *pool = &b->out->strings;
    hs_str source = line ? hs_map_get(&b->sources, key) : HS_NONE;
    const char *text = hs_name(b->p, source == HS_NONE ? 0 : source);
    bool failed = false;
    row->name = hs_strings_keep(pool, hs_name(b->p, name), &failed);
    row->file = hs_strings_keep(pool, hs_name(b->p, line ? line->file : 0), &failed);
    row->source = hs_strings_keep(pool, text + strspn(text, " \t"), &failed);
    if (line) {
        row->line = line->line;
        row->first_line = line->first_line;
    }
    return failed ? NULL : &row->cost;
}

static bool window_counts(const builder *b, size_t window) {
    return hs_window_shows(b->a, window, b->series);
}

static bool time_counts(const builder *b, int64_t ns) {
    return window_counts(b, hs_windows_until(b->p, ns) - 1);
}

/* Leaves out the windows of other series, loaders' workers, and hotstep's own work. */
static bool scope_counts(const builder *b, hs_scope_id id) {
    const hs_scope *scope = &b->p->scopes.at[id];
    bool is_overhead = scope->kind == HS_SCOPE_SPAN && scope->line == HS_SPAN_OVERHEAD;
    return window_counts(b, scope->window) && !scope->worker_of && !is_overhead;
}

/* Turns a cell's time in the run into its time in one step of the series. */
static double step_scale(const builder *b, const hs_cost_cell *cell) {
    if (!cell || cell->part.series != b->series)
        return 0;
    return hs_share(cell->steady_ns, cell->ns) / (double)hs_max(1, b->a->steps.series[b->series].count);
}

static int64_t profiled_steps(const builder *b) {
    if (!b->p->recorded)
        return hs_max(1, b->a->steps.series[b->series].count);
    int64_t steps = 0;
    for (size_t i = 0; i < b->p->windows.len; i++)
        if (window_counts(b, i))
            steps += b->a->steps.windows[i].steps;
    return steps;
}

static void find_weights(builder *b) {
    int64_t profiled_ns = 0, steps = profiled_steps(b), run_ns[2] = {0};
    double step_ns[2] = {0};
    for (const hs_cost_cell *cell = b->a->table.cells.at; cell != hs_vec_end(&b->a->table.cells); cell++) {
        if (cell->part.series != b->series || cell->part.activity == HS_ACTIVITY_HOTSTEP)
            continue;
        bool is_backward = cell->part.phase == HS_PHASE_BACKWARD;
        profiled_ns += cell->profiled.ns;
        run_ns[is_backward] += cell->ns;
        step_ns[is_backward] += (double)hs_cell_host_ns(cell) * step_scale(b, cell);
    }
    /* If the windows saw no whole step, what they saw is scaled to one. */
    b->weight = steps ? 1 / (double)steps : hs_share(b->a->steps.series[b->series].mean_ns, profiled_ns);
    b->forward_weight = run_ns[0] ? step_ns[0] / (double)run_ns[0] : 0;
    b->backward_weight = run_ns[1] ? step_ns[1] / (double)run_ns[1] : 0;
}

static void add_scope_cost(const builder *b, hs_scope_id id, hs_cost_dimension dimension, hs_self_cost *sum) {
    const hs_cost *cost = &b->a->costs[id];
    const hs_cost_table *table = &b->a->table;
    sum->device_ns += b->weight * (double)cost->device_ns;
    sum->bytes += b->weight * (double)(cost->host_bytes + cost->device_bytes);
    if (!b->p->recorded)
        sum->cpu_ns += b->weight * (double)cost->self_ns;
    if (b->p->recorded)
        sum->cpu_ns += b->backward_weight * (double)table->backward_ns[id];
    if (b->p->recorded && dimension == HS_COST_OF_MODULES)
        sum->cpu_ns += b->forward_weight * (double)(table->scope_ns[id] - table->backward_ns[id]);
}

/* Adds each scope's cost to its owner: the nearest scope of that kind, which may be the scope itself. */
static bool add_scopes(builder *b, hs_cost_dimension dimension, hs_scope_kind kind) {
    hs_scope_id *owners = hs_new_ids(b->p->scopes.len);
    bool ok = owners;
    for (hs_scope_id id = 0; ok && id < b->p->scopes.len; id++) {
        const hs_scope *scope = &b->p->scopes.at[id];
        if (scope->kind == kind)
            owners[id] = id;
        else if (scope->parent != HS_NONE)
            owners[id] = owners[scope->parent];
        if (owners[id] == HS_NONE || !scope_counts(b, id))
            continue;
        const hs_scope *owner = &b->p->scopes.at[owners[id]];
        hs_self_cost *sum = cost_for(b, dimension, owner->name, kind == HS_SCOPE_LINE ? owner : NULL);
        if (!sum) {
            ok = false;
            break;
        }
        add_scope_cost(b, id, dimension, sum);
        if (owner == scope)
            sum->calls += b->weight * (double)scope->hits;
    }
    free(owners);
    return ok;
}

/* For each cell, its host's time in one step, less the backward work that add_scope_cost has moved to the
 * lines that caused it. The caller frees it. */
static int64_t *cells_in_step(const builder *b) {
    const hs_cost_table *table = &b->a->table;
    int64_t moved_ns = 0, backward_ns = 0, *cell_ns = hs_new(int64_t, table->cells.len);
    for (hs_scope_id id = 0; id < b->p->scopes.len; id++)
        moved_ns += scope_counts(b, id) && b->p->scopes.at[id].path != HS_NONE ? table->backward_ns[id] : 0;
    for (const hs_cost_cell *cell = table->cells.at; cell != hs_vec_end(&table->cells); cell++)
        backward_ns += cell->part.phase == HS_PHASE_BACKWARD && cell->part.series == b->series ? cell->ns : 0;
    for (size_t i = 0; cell_ns && i < table->cells.len; i++) {
        const hs_cost_cell *cell = &table->cells.at[i];
        double part = cell->part.phase == HS_PHASE_BACKWARD
                          ? 1 - hs_share(hs_min(moved_ns, backward_ns), backward_ns)
                          : 1;
        cell_ns[i] = hs_scale(hs_cell_host_ns(cell), part * step_scale(b, cell));
    }
    return cell_ns;
}

/* Gives each line its share of the run, and in a recording its time in a step. */
static bool add_lines_from_table(builder *b) {
    hs_line_sums in_step = {0}, in_run = {0};
    int64_t *cell_ns = cells_in_step(b);
    bool ok = cell_ns && (!b->p->recorded || hs_sum_by_line(b->a, cell_ns, &in_step)) &&
              hs_sum_by_line(b->a, NULL, &in_run);
    for (const hs_line_sum *row = in_step.rows.at; ok && row != hs_vec_end(&in_step.rows) && row->self_ns;
         row++) {
        hs_self_cost *sum = cost_for(b, HS_COST_OF_LINES, row->function, &b->p->scopes.at[row->at.scope]);
        ok = sum;
        if (ok)
            sum->cpu_ns += (double)row->self_ns;
    }
    for (const hs_line_sum *row = in_run.rows.at; ok && row != hs_vec_end(&in_run.rows); row++) {
        uint32_t index = hs_map_get(&b->index[HS_COST_OF_LINES], hs_key(row->file, row->line));
        if (index != HS_NONE)
            b->out->rows[HS_COST_OF_LINES].at[index].cost.share =
                hs_share(row->self_ns, b->a->table.totals.total_ns);
    }
    free(cell_ns);
    hs_line_sums_free(&in_step);
    hs_line_sums_free(&in_run);
    return ok;
}

/* Does nothing for events that get no row: Python frames, step markers and hidden operators. */
static bool add_op_time(builder *b, hs_row row, double ns, double calls) {
    if (b->p->events.kind[row] == HS_EVENT_FRAME || hs_event_is(b->a, row, HS_IS_STEP | HS_IS_HIDDEN))
        return true;
    hs_self_cost *sum = cost_for(b, HS_COST_OF_OPS, b->p->events.name[row], NULL);
    if (!sum)
        return false;
    sum->cpu_ns += ns;
    sum->calls += calls;
    return true;
}

static double event_weight(const builder *b, hs_row row) {
    hs_row outer = b->a->outer_op[row];
    if (!b->p->recorded || outer == HS_NONE)
        return b->weight;
    const hs_cost_cell *cell = hs_cost_cell_at(&b->a->table, hs_event_probe_ns(&b->p->events, outer));
    return hs_cost_op_scale(cell) * step_scale(b, cell);
}

/* Each event's time is added to its own row and taken off its parent's, which leaves self times. */
static bool add_ops(builder *b) {
    const hs_events *events = &b->p->events;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (!time_counts(b, events->start_ns[row]))
            continue;
        hs_row parent = b->a->parent[row];
        double ns = (double)events->dur_ns[row];
        if (!add_op_time(b, row, ns * event_weight(b, row), b->weight))
            return false;
        if (parent != HS_NONE && !add_op_time(b, parent, -ns * event_weight(b, parent), 0))
            return false;
    }
    return true;
}

static bool add_kernels(builder *b) {
    const hs_gpu_events *gpu = &b->p->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION || !time_counts(b, gpu->start_ns[row]))
            continue;
        hs_self_cost *sum = cost_for(b, HS_COST_OF_KERNELS, gpu->name[row], NULL);
        if (!sum)
            return false;
        sum->device_ns += b->weight * (double)gpu->dur_ns[row];
        sum->calls += b->weight;
    }
    return true;
}

bool hs_step_costs_fill(hs_step_costs *costs, const hs_analysis *a, hs_series_id id) {
    assert(a->stage == HS_STAGE_ALL);
    const hs_profile *p = a->profile;
    builder b = {.out = costs, .a = a, .p = p, .series = id};
    bool ok = hs_profile_sources(p, &b.sources);
    if (ok) {
        find_weights(&b);
        costs->weight = b.weight;
        ok = add_scopes(&b, HS_COST_OF_LINES, HS_SCOPE_LINE) &&
             add_scopes(&b, HS_COST_OF_MODULES, HS_SCOPE_MODULE) && add_lines_from_table(&b) && add_ops(&b) &&
             add_kernels(&b);
    }
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
        hs_map_free(&b.index[dimension]);
    hs_map_free(&b.sources);
    return ok;
}

void hs_step_costs_free(hs_step_costs *costs) {
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
        hs_vec_free(&costs->rows[dimension]);
    hs_strings_free(&costs->strings);
    *costs = (hs_step_costs){0};
}
