/* line_sums.c: costs are first gathered by node of the tree of scopes or frames, and then by row. */
#include "analyze/costs/line_sums.h"

typedef struct {
    uint32_t parent; /* Lower than the node's own index; or HS_NONE. */
    uint32_t row;    /* HS_NONE until it is known to have any cost. */
    int64_t total_ns;
} node;

typedef struct {
    const hs_profile *profile;
    hs_line_sums *sums;
    bool of_frames;
    node *nodes;
    size_t len;
} summer;

static bool start(summer *s, bool with_torch) {
    const hs_profile *p = s->profile;
    s->len = s->of_frames ? p->stacks.frames.len : p->scopes.len;
    s->nodes = hs_new(node, s->len);
    for (uint32_t i = 0; s->nodes && i < s->len; i++) {
        uint32_t parent = s->of_frames ? p->stacks.frames.at[i].parent : hs_scope_caller(p, i);
        if (s->of_frames && !with_torch && parent != HS_NONE)
            parent = p->stacks.frames.at[parent].caller;
        s->nodes[i] = (node){parent, HS_NONE};
    }
    return s->nodes;
}

static hs_line_sum empty_row(const summer *s, uint32_t index) {
    if (s->of_frames) {
        const hs_library_frame *frame = &s->profile->stacks.frames.at[index];
        return (hs_line_sum){{HS_NONE, index}, frame->file, frame->function, frame->first_line};
    }
    const hs_scope *scope = &s->profile->scopes.at[index];
    return (hs_line_sum){{index, HS_NONE}, scope->file, scope->name, scope->line};
}

/* NULL if out of memory. */
static hs_line_sum *row_of(summer *s, uint32_t index) {
    if (s->nodes[index].row != HS_NONE)
        return &s->sums->rows.at[s->nodes[index].row];
    hs_line_sum empty = empty_row(s, index);
    size_t len_before = s->sums->rows.len;
    hs_line_sum *row = hs_map_item(&s->sums->index, hs_key(empty.file, empty.line), &s->sums->rows);
    if (row && s->sums->rows.len > len_before)
        *row = empty;
    if (row)
        s->nodes[index].row = (uint32_t)(row - s->sums->rows.at);
    return row;
}

static hs_line_sum *add_self(summer *s, uint32_t index, int64_t ns, hs_activity activity) {
    hs_line_sum *row = row_of(s, index);
    if (row) {
        s->nodes[index].total_ns += ns;
        row->self_ns += ns;
        row->activity_ns[activity] += ns;
    }
    return row;
}

static bool is_recursive(const summer *s, uint32_t index) {
    for (uint32_t outer = s->nodes[index].parent; outer != HS_NONE; outer = s->nodes[outer].parent)
        if (s->nodes[outer].row == s->nodes[index].row)
            return true;
    return false;
}

static int costlier_first(const void *left, const void *right) {
    const hs_line_sum *a = left, *b = right;
    if (a->self_ns != b->self_ns)
        return a->self_ns > b->self_ns ? -1 : 1;
    uint64_t a_key = hs_key(a->file, a->line), b_key = hs_key(b->file, b->line);
    return (a_key > b_key) - (a_key < b_key);
}

/* Adds up the totals, sorts the rows, and frees the nodes. */
static bool finish(summer *s, bool ok) {
    for (size_t i = s->len; ok && i-- > 0;) {
        const node *each = &s->nodes[i];
        if (each->total_ns)
            ok = row_of(s, (uint32_t)i);
        if (each->parent != HS_NONE)
            s->nodes[each->parent].total_ns += each->total_ns;
    }
    for (uint32_t i = 0; ok && i < s->len; i++) {
        if (!s->nodes[i].total_ns)
            continue;
        hs_line_sum *row = &s->sums->rows.at[s->nodes[i].row];
        uint32_t *longest = s->of_frames ? &row->at.frame : &row->at.scope;
        if (s->nodes[i].total_ns > s->nodes[*longest].total_ns)
            *longest = i;
        if (!is_recursive(s, i))
            row->total_ns += s->nodes[i].total_ns;
    }
    free(s->nodes);
    if (ok && s->sums->rows.len)
        qsort(s->sums->rows.at, s->sums->rows.len, sizeof *s->sums->rows.at, costlier_first);
    for (uint32_t i = 0; ok && i < s->sums->rows.len; i++)
        ok = hs_map_put(&s->sums->index, hs_key(s->sums->rows.at[i].file, s->sums->rows.at[i].line), i);
    return ok;
}

bool hs_sum_by_line(const hs_analysis *a, const int64_t *cell_ns, hs_line_sums *sums) {
    summer s = {a->profile, sums};
    bool ok = start(&s, false);
    for (size_t i = 0; ok && i < a->table.cells.len; i++) {
        const hs_cost_cell *cell = &a->table.cells.at[i];
        int64_t ns = cell_ns ? cell_ns[i] : cell->ns;
        if (cell->line == HS_NONE || !ns)
            continue;
        hs_line_sum *row = add_self(&s, cell->line, ns, cell->part.activity);
        ok = row;
        for (int work = 0; ok && work < HS_WORKS; work++)
            row->work_ns[work] += hs_scale(cell->work_ns[work], hs_share(ns, cell->ns));
    }
    return finish(&s, ok);
}

/* A library's native code is operators to the extent that its cell's is. */
static void add_library_work(hs_line_sum *row, const hs_cost_cell *cell, const hs_library_cost *cost,
                             double share) {
    int64_t native_ns = hs_cell_op_ns(cell) + cell->work_ns[HS_WORK_NATIVE];
    for (int state = 0; state < HS_STATES; state++)
        if (state != HS_STATE_NATIVE || !hs_cell_op_ns(cell))
            row->work_ns[hs_work_of_state[state]] += hs_scale(cost->state_ns[state], share);
    for (int work = HS_WORK_PRODUCT; hs_cell_op_ns(cell) && work <= HS_WORK_NATIVE; work++)
        row->work_ns[work] +=
            hs_scale(cost->state_ns[HS_STATE_NATIVE], share * hs_share(cell->work_ns[work], native_ns));
}

bool hs_sum_by_library_function(const hs_analysis *a, const int64_t *cell_ns, bool with_torch,
                                hs_line_sums *sums) {
    summer s = {a->profile, sums, .of_frames = true};
    bool ok = start(&s, with_torch);
    for (const hs_library_cost *cost = a->table.library.at; ok && cost != hs_vec_end(&a->table.library);
         cost++) {
        const hs_cost_cell *cell = &a->table.cells.at[cost->cell];
        uint32_t frame = cost->frame;
        if (frame != HS_NONE && !with_torch)
            frame = a->profile->stacks.frames.at[frame].caller;
        double share = cell_ns ? hs_share(cell_ns[cost->cell], cell->ns) : 1;
        int64_t ns = hs_scale(hs_library_cost_ns(cost), share);
        if (frame == HS_NONE || ns <= 0 || cell->part.activity == HS_ACTIVITY_HOTSTEP)
            continue;
        hs_line_sum *row = add_self(&s, frame, ns, cell->part.activity);
        ok = row;
        if (ok)
            add_library_work(row, cell, cost, share);
    }
    return finish(&s, ok);
}

bool hs_worker_is_idle(const hs_profile *p, const hs_worker_cost *cost, hs_run_state state) {
    hs_stack stack = p->stacks.stacks.at[cost->stack];
    bool is_in_package = stack.frame != HS_NONE && p->stacks.frames.at[stack.frame].caller != HS_NONE;
    bool is_own = stack.frame != HS_NONE && p->stacks.frames.at[stack.frame].owner == HS_OWNER_HOTSTEP;
    return is_own || (stack.scope == HS_NONE && !is_in_package && state >= HS_STATE_WAITING);
}

bool hs_sum_workers_by_line(const hs_profile *p, uint32_t loader, hs_line_sums *sums, int64_t *busy_ns) {
    summer s = {p, sums};
    bool ok = start(&s, false);
    *busy_ns = 0;
    for (const hs_worker_cost *cost = p->stacks.workers.at; ok && cost != hs_vec_end(&p->stacks.workers);
         cost++) {
        hs_scope_id line = p->stacks.stacks.at[cost->stack].scope;
        for (int state = 0; ok && state < HS_STATES; state++) {
            if ((loader && cost->loader != loader) || !cost->state_ns[state] ||
                hs_worker_is_idle(p, cost, state))
                continue;
            *busy_ns += cost->state_ns[state];
            hs_line_sum *row =
                line == HS_NONE ? NULL : add_self(&s, line, cost->state_ns[state], HS_ACTIVITY_OTHER);
            ok = row || line == HS_NONE;
            if (row)
                row->work_ns[hs_work_of_state[state]] += cost->state_ns[state];
        }
    }
    bool has_samples = *busy_ns;
    for (const hs_scope *scope = p->scopes.at; ok && !has_samples && scope != hs_vec_end(&p->scopes);
         scope++) {
        if (!scope->worker_of || (loader && scope->worker_of != loader) || scope->path == HS_NONE)
            continue;
        *busy_ns += scope->self_ns;
        ok = add_self(&s, scope->path, scope->self_ns, HS_ACTIVITY_OTHER);
    }
    return finish(&s, ok);
}

void hs_cost_add_between(const hs_analysis *a, hs_interval time, double factor, int64_t *cell_ns) {
    const hs_stack_samples *all = &a->profile->stacks;
    const hs_cost_table *table = &a->table;
    size_t first = hs_count_until(all->samples.at, all->samples.len, sizeof *all->samples.at, time.start_ns);
    for (size_t i = first; i < all->samples.len && all->samples.at[i].time_ns <= time.end_ns; i++)
        if (table->sample_cells[i] != HS_NONE)
            cell_ns[table->sample_cells[i]] += hs_scale(hs_sample_ns(all, i), factor);
    for (size_t i = 0; !all->samples.len && i + 1 < table->pieces.len; i++) {
        const hs_profiled_piece *piece = &table->pieces.at[i];
        if (piece->cell != HS_NONE && piece->start_ns >= time.start_ns && piece->start_ns < time.end_ns)
            cell_ns[piece->cell] += hs_scale(piece[1].start_ns - piece->start_ns, factor);
    }
}

const hs_line_sum *hs_line_sums_find(const hs_line_sums *sums, hs_str file, uint32_t line) {
    uint32_t row = hs_map_get(&sums->index, hs_key(file, line));
    return row == HS_NONE ? NULL : &sums->rows.at[row];
}

const hs_line_sum *hs_line_sums_innermost(const hs_line_sums *sums, int64_t min_ns) {
    const hs_line_sum *best = NULL;
    for (const hs_line_sum *row = sums->rows.at; row != hs_vec_end(&sums->rows); row++) {
        if (row->total_ns < hs_max(1, min_ns) || (best && row->total_ns > best->total_ns))
            continue;
        bool is_deeper =
            best && hs_key(row->at.scope, row->at.frame) > hs_key(best->at.scope, best->at.frame);
        if (!best || row->total_ns < best->total_ns || is_deeper)
            best = row;
    }
    return best;
}

void hs_line_sums_free(hs_line_sums *sums) {
    hs_vec_free(&sums->rows);
    hs_map_free(&sums->index);
}

static void format_module_name(hs_text *out, const char *file) {
    size_t len = strlen(file) - (hs_ends_with(file, "/__init__.py") ? strlen("/__init__.py") : 0);
    if (len == strlen(file) && hs_ends_with(file, ".py"))
        len -= strlen(".py");
    for (size_t i = 0; i < len; i++)
        hs_text_append(out, (hs_slice){file[i] == '/' ? "." : &file[i], 1});
}

void hs_format_library_frame(hs_text *out, const hs_profile *p, uint32_t index) {
    const hs_library_frame *frame = &p->stacks.frames.at[index];
    const char *file = hs_name(p, frame->file), *function = hs_name(p, frame->function);
    if (!frame->imports) {
        hs_text_printf(out, "%s%s in %s", function, function[0] == '<' ? "" : "()", file);
        return;
    }
    hs_text_add(out, "importing ");
    if (file[0] == '<')
        hs_text_add(out, "a module");
    else
        format_module_name(out, file);
}
