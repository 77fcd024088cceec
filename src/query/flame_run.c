/* flame_run.c: adds the cost table to a flame. A stack is the user's lines, or without any an activity; and
 * below that either the sampled library frames, or the modules, operators and kernels that the windows saw.
 */
#include "analyze/attribution.h"
#include "query/flame.h"

#include <stdio.h>

typedef struct {
    uint32_t node;
    int64_t rest_ns; /* The host's time that no frame or operator has been given. */
    double op_scale;
} cell_state;

typedef struct {
    hs_flame *f;
    const hs_analysis *a;
    const hs_profile *p;
    hs_map sources;
    cell_state *cells;
    uint32_t host, device; /* Origins. */
} run_builder;

static void charge(run_builder *b, uint32_t node, uint32_t origin, int64_t ns) {
    if (ns)
        hs_flame_charge(b->f, hs_flame_sample(b->f, node, origin), HS_WEIGHT_RUN, ns);
}

static uint32_t heading_node(run_builder *b, const char *label) {
    char name[48];
    snprintf(name, sizeof name, "[%s]", label);
    return hs_flame_child(b->f, 0, (hs_frame){HS_FRAME_PHASE, name});
}

static uint32_t line_node(run_builder *b, hs_scope_id line) {
    uint32_t node = 0;
    hs_scope_id lines[HS_MAX_SCOPE_DEPTH + 1];
    size_t len = 0;
    for (; line != HS_NONE && len < HS_COUNT(lines); line = hs_scope_caller(b->p, line))
        lines[len++] = line;
    while (len--) {
        hs_frame frame = hs_frame_of_scope(b->p, lines[len]);
        hs_str source = hs_map_get(&b->sources, hs_key(b->p->scopes.at[lines[len]].file, frame.line));
        frame.source = source == HS_NONE ? NULL : hs_name(b->p, source);
        node = hs_flame_child(b->f, node, frame);
    }
    return node;
}

/* Below a package, only the first of a series of torch's frames is shown, and none that leads back to a
 * package. */
static uint32_t library_node(run_builder *b, uint32_t node, uint32_t index) {
    const hs_library_frame *all = b->p->stacks.frames.at, *shown[HS_MAX_STACK_DEPTH];
    size_t len = 0;
    bool is_below_packages = true;
    for (; index != HS_NONE && len < HS_COUNT(shown); index = all[index].parent) {
        const hs_library_frame *frame = &all[index];
        bool is_package = frame->owner == HS_OWNER_PACKAGE || frame->imports;
        bool is_entry = frame->parent == HS_NONE || all[frame->parent].owner != frame->owner;
        if (is_package || (is_below_packages && is_entry))
            shown[len++] = frame;
        is_below_packages &= !is_package;
    }
    while (len--) {
        const hs_library_frame *frame = shown[len];
        node = hs_flame_child(b->f, node,
                              (hs_frame){HS_FRAME_LIBRARY,
                                         frame->imports ? "import" : hs_name(b->p, frame->function),
                                         hs_name(b->p, frame->file), .line = frame->first_line});
    }
    return node;
}

static void add_cells(run_builder *b) {
    const hs_cost_table *table = &b->a->table;
    for (size_t i = 0; i < table->cells.len; i++) {
        const hs_cost_cell *cell = &table->cells.at[i];
        uint32_t node = cell->line != HS_NONE
                            ? line_node(b, cell->line)
                            : heading_node(b, hs_activity_label(&table->totals, cell->part.activity));
        b->cells[i] = (cell_state){node, hs_cell_host_ns(cell)};
        if (cell->work_ns[HS_WORK_TAKEN])
            charge(b, heading_node(b, hs_work_labels[HS_WORK_TAKEN]), b->host, cell->work_ns[HS_WORK_TAKEN]);
    }
}

/* Where a line calls torch and that runs operators, the operators say more than torch's frames would. */
static void add_library_frames(run_builder *b) {
    const hs_cost_table *table = &b->a->table;
    for (const hs_library_cost *cost = table->library.at; cost != hs_vec_end(&table->library); cost++) {
        const hs_cost_cell *cell = &table->cells.at[cost->cell];
        const hs_library_frame *frame = cost->frame == HS_NONE ? NULL : &b->p->stacks.frames.at[cost->frame];
        bool runs_ops = cell->profiled.op_ns * 4 > cell->profiled.ns;
        if (!frame || cell->part.activity == HS_ACTIVITY_HOTSTEP ||
            (runs_ops && frame->caller == HS_NONE && !frame->imports))
            continue;
        int64_t ns = hs_min(hs_library_cost_ns(cost), b->cells[cost->cell].rest_ns);
        b->cells[cost->cell].rest_ns -= ns;
        charge(b, library_node(b, b->cells[cost->cell].node, cost->frame), b->host, ns);
    }
}

static uint32_t op_node(run_builder *b, uint32_t node, hs_row op) {
    if (op == HS_NONE)
        return node;
    hs_scope_id module = hs_scope_nearest(b->p, hs_event_scope(b->a, op), HS_SCOPE_MODULE);
    if (module != HS_NONE)
        node = hs_flame_child(b->f, node, hs_frame_of_scope(b->p, module));
    return hs_flame_child(b->f, node, hs_frame_of_event(b->a, op));
}

static void add_operators(run_builder *b) {
    const hs_cost_table *table = &b->a->table;
    const hs_events *events = &b->p->events;
    for (size_t i = 0; i < table->cells.len; i++) {
        const hs_cost_cell *cell = &table->cells.at[i];
        b->cells[i].op_scale = hs_cost_op_scale(cell) * hs_share(b->cells[i].rest_ns, hs_cell_host_ns(cell));
        if (b->cells[i].rest_ns >= hs_cell_op_ns(cell) && hs_cell_op_ns(cell))
            b->cells[i].op_scale = hs_cost_op_scale(cell);
    }
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (b->a->outer_op[row] != row ||
            (events->thread[row] != b->a->main_thread && !hs_event_is_backward(b->a, row)))
            continue;
        const hs_cost_cell *cell = hs_cost_cell_at(table, hs_event_probe_ns(events, row));
        if (!cell)
            continue;
        cell_state *state = &b->cells[cell - table->cells.at];
        int64_t ns = hs_min(state->rest_ns, hs_scale(events->dur_ns[row], state->op_scale));
        state->rest_ns -= ns;
        charge(b, ns ? op_node(b, state->node, row) : HS_NONE, b->host, ns);
    }
    for (size_t i = 0; i < table->cells.len; i++) {
        charge(b, b->cells[i].node, b->host, b->cells[i].rest_ns);
        b->cells[i].rest_ns = table->cells.at[i].kernel_ns;
    }
}

static void add_kernels(run_builder *b) {
    const hs_cost_table *table = &b->a->table;
    const hs_gpu_events *gpu = &b->p->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        const hs_cost_cell *cell = hs_cost_cell_at(table, hs_launch_probe_ns(b->a, row));
        if (!cell || gpu->kind[row] == HS_GPU_EVENT_ANNOTATION)
            continue;
        cell_state *state = &b->cells[cell - table->cells.at];
        int64_t ns = hs_min(state->rest_ns, hs_scale(gpu->dur_ns[row], hs_cost_kernel_scale(cell)));
        state->rest_ns -= ns;
        hs_row call = b->a->launch[row];
        uint32_t op = op_node(b, state->node, call == HS_NONE ? HS_NONE : b->a->outer_op[call]);
        charge(b, hs_flame_child(b->f, op, (hs_frame){HS_FRAME_KERNEL, hs_name(b->p, gpu->name[row])}),
               b->device, ns);
    }
    for (size_t i = 0; i < table->cells.len; i++)
        charge(b, b->cells[i].node, b->device, b->cells[i].rest_ns);
}

void hs_flame_add_run(hs_flame *f, const hs_analysis *a, int64_t rank) {
    assert(a->stage == HS_STAGE_ALL);
    run_builder b = {f, a, a->profile, .cells = hs_new(cell_state, a->table.cells.len)};
    b.host = hs_flame_origin(f, (hs_origin){"MainThread", NULL, a->profile->pid, rank});
    b.device = hs_flame_origin(f, (hs_origin){"MainThread", "cuda", a->profile->pid, rank});
    if (b.cells && hs_profile_sources(b.p, &b.sources) && !f->failed) {
        add_cells(&b);
        add_library_frames(&b);
        add_operators(&b);
        add_kernels(&b);
    } else {
        f->failed = true;
    }
    hs_map_free(&b.sources);
    free(b.cells);
}
