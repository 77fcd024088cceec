/* window_split.c: what the windows, or a trace, saw of each cell. An operator belongs to the cell that the
 * training thread was in when it began, and a kernel to that of its launch. */
#include "analyze/attribution.h"
#include "analyze/costs/table_builder.h"

/* Under the profiler. */
#define MAX_SMALL_OP_NS (60 * HS_US)

/* The last piece has no cell, and marks the end of the one before. */
static bool add_piece(hs_table_builder *b, uint32_t stratum, hs_scope_id scope, hs_interval interval) {
    hs_cost_table *table = b->table;
    if (interval.start_ns >= interval.end_ns)
        return true;
    uint32_t cell = hs_table_builder_cell(b, stratum, hs_scope_path(b->profile, scope));
    if (cell == HS_NONE)
        return false;
    table->cells.at[cell].profiled.ns += interval.end_ns - interval.start_ns;
    if (table->pieces.len && hs_vec_last(&table->pieces)->start_ns >= interval.start_ns)
        table->pieces.len--;
    return hs_vec_push(&table->pieces, (hs_profiled_piece){interval.start_ns, scope, cell}) &&
           hs_vec_push(&table->pieces, (hs_profiled_piece){interval.end_ns, HS_NONE, HS_NONE});
}

bool hs_window_split_add_pieces(hs_table_builder *b, uint32_t stratum, hs_interval interval) {
    const hs_profile *p = b->profile;
    for (size_t i = hs_segment_at(p, interval.start_ns); interval.start_ns < interval.end_ns; i++) {
        hs_segment segment = i < p->segments.len ? p->segments.at[i] : (hs_segment){interval.end_ns, HS_NONE};
        int64_t end_ns = hs_min(segment.end_ns, interval.end_ns);
        if (!add_piece(b, stratum, segment.scope, (hs_interval){interval.start_ns, end_ns}))
            return false;
        interval.start_ns = hs_max(interval.start_ns, end_ns);
    }
    return true;
}

/* Finds cells for times that mostly ascend. Zero-initialise `*cursor`. */
static hs_cost_cell *cell_near(hs_cost_table *table, size_t *cursor, int64_t time_ns) {
    const hs_profiled_piece *pieces = table->pieces.at;
    size_t len = table->pieces.len;
    bool is_same = *cursor && *cursor < len && pieces[*cursor - 1].start_ns <= time_ns &&
                   time_ns < pieces[*cursor].start_ns;
    if (!is_same)
        *cursor = hs_count_until(pieces, len, sizeof *pieces, time_ns);
    return *cursor && pieces[*cursor - 1].cell != HS_NONE ? &table->cells.at[pieces[*cursor - 1].cell] : NULL;
}

/* The training thread's events, and those of the autograd threads that it waits for. */
static bool is_training_threads(const hs_analysis *a, hs_row row) {
    return a->profile->events.thread[row] == a->main_thread ||
           (a->outer_op[row] != HS_NONE && hs_event_is_backward(a, a->outer_op[row]));
}

static void add_operators(hs_table_builder *b) {
    const hs_analysis *a = b->a;
    const hs_events *events = &b->profile->events;
    hs_cost_cell *cell = NULL;
    int64_t product_end_ns = INT64_MIN;
    size_t cursor = 0;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (a->outer_op[row] == HS_NONE || !is_training_threads(a, row))
            continue;
        int64_t dur_ns = events->dur_ns[row];
        if (a->outer_op[row] == row)
            cell = cell_near(b->table, &cursor, hs_event_probe_ns(events, row));
        if (!cell)
            continue;
        cell->profiled.events++;
        if (a->outer_op[row] == row) {
            cell->profiled.ops++;
            cell->profiled.op_ns += dur_ns;
            cell->profiled.small_op_ns += dur_ns < MAX_SMALL_OP_NS ? dur_ns : 0;
            cell->profiled.rearranging_ns += hs_event_is(a, row, HS_IS_REARRANGING) ? dur_ns : 0;
        }
        if (hs_event_is(a, row, HS_IS_MATRIX_WORK) && events->start_ns[row] >= product_end_ns) {
            cell->profiled.product_ns += dur_ns;
            product_end_ns = hs_event_end(events, row);
        }
    }
}

/* Iterates over the busiest GPU's events. Start from {.busy_until_ns = INT64_MIN}. */
typedef struct {
    hs_row next, row;
    hs_cost_cell *cell;
    int64_t ns; /* For which no earlier event still ran. */
    int64_t busy_until_ns;
    size_t cursor;
} kernel_walk;

static bool next_kernel(hs_table_builder *b, kernel_walk *k) {
    const hs_gpu_events *gpu = &b->profile->gpu_events;
    for (; b->device && k->next < gpu->rows.len; k->next++) {
        hs_row row = k->next;
        int64_t end_ns = gpu->start_ns[row] + gpu->dur_ns[row];
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION || gpu->device[row] != b->device->id ||
            end_ns <= k->busy_until_ns)
            continue;
        k->row = k->next++;
        k->cell = cell_near(b->table, &k->cursor, hs_launch_probe_ns(b->a, row));
        k->ns = end_ns - hs_max(gpu->start_ns[row], k->busy_until_ns);
        k->busy_until_ns = end_ns;
        return true;
    }
    return false;
}

/* Takes the time in which the GPU ran a kernel off the idle time of the pieces that it overlaps. */
static void subtract_busy(hs_cost_table *table, size_t *first, hs_interval busy) {
    const hs_profiled_piece *pieces = table->pieces.at;
    while (*first + 1 < table->pieces.len && pieces[*first + 1].start_ns <= busy.start_ns)
        *first += 1;
    for (size_t i = *first; i + 1 < table->pieces.len && pieces[i].start_ns < busy.end_ns; i++)
        if (pieces[i].cell != HS_NONE)
            table->cells.at[pieces[i].cell].profiled.idle_ns -=
                hs_min(busy.end_ns, pieces[i + 1].start_ns) - hs_max(busy.start_ns, pieces[i].start_ns);
}

static void add_kernels(hs_table_builder *b) {
    const hs_analysis *a = b->a;
    for (size_t i = 0; i < b->table->cells.len; i++)
        b->table->cells.at[i].profiled.idle_ns = b->table->cells.at[i].profiled.ns;
    size_t first_piece = 0;
    for (kernel_walk k = {.busy_until_ns = INT64_MIN}; next_kernel(b, &k);) {
        subtract_busy(b->table, &first_piece, (hs_interval){k.busy_until_ns - k.ns, k.busy_until_ns});
        if (!k.cell)
            continue;
        k.cell->profiled.kernel_ns += k.ns;
        if (a->op_classes[b->profile->gpu_events.name[k.row]] & HS_IS_COLLECTIVE)
            k.cell->profiled.kernel_wait_ns += k.ns;
        else if (hs_gpu_event_is(a, k.row, HS_KERNEL_MATMUL))
            k.cell->profiled.kernel_product_ns += k.ns;
    }
}

void hs_window_split_add_events(hs_table_builder *b) {
    add_operators(b);
    add_kernels(b);
}

static void add_to_scope(hs_cost_table *table, const hs_cost_cell *cell, hs_scope_id scope, bool is_backward,
                         double ns) {
    if (!cell || scope == HS_NONE)
        return;
    table->scope_ns[scope] += (int64_t)ns;
    if (is_backward)
        table->backward_ns[scope] += (int64_t)ns;
}

bool hs_window_split_fill_scopes(hs_table_builder *b) {
    const hs_analysis *a = b->a;
    const hs_events *events = &b->profile->events;
    hs_cost_table *table = b->table;
    table->scope_ns = hs_new(int64_t, b->profile->scopes.len);
    table->backward_ns = hs_new(int64_t, b->profile->scopes.len);
    if (!table->scope_ns || !table->backward_ns || !a->scope)
        return table->scope_ns && table->backward_ns;
    /* Each piece first counts as if it ran no operator. Each operator then takes its own time's place. */
    for (size_t i = 0; i + 1 < table->pieces.len; i++) {
        const hs_profiled_piece *piece = &table->pieces.at[i];
        const hs_cost_cell *cell = piece->cell == HS_NONE ? NULL : &table->cells.at[piece->cell];
        double dur_ns = (double)(piece[1].start_ns - piece->start_ns);
        add_to_scope(table, cell, piece->scope, false, dur_ns * hs_cost_rest_scale(cell));
    }
    size_t cursor = 0;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (a->outer_op[row] != row || !is_training_threads(a, row))
            continue;
        const hs_cost_cell *cell = cell_near(table, &cursor, hs_event_probe_ns(events, row));
        double dur_ns = (double)events->dur_ns[row];
        add_to_scope(table, cell, cell ? table->pieces.at[cursor - 1].scope : HS_NONE, false,
                     -dur_ns * hs_cost_rest_scale(cell));
        add_to_scope(table, cell, a->scope[row], hs_event_is_backward(a, row),
                     dur_ns * hs_cost_op_scale(cell));
    }
    for (kernel_walk k = {.busy_until_ns = INT64_MIN}; next_kernel(b, &k);)
        add_to_scope(table, k.cell, hs_event_scope(a, a->launch[k.row]),
                     k.cell && k.cell->part.phase == HS_PHASE_BACKWARD,
                     (double)k.ns * hs_cost_kernel_scale(k.cell));
    for (size_t i = 0; i < b->profile->scopes.len; i++)
        table->scope_ns[i] = hs_max(table->scope_ns[i], table->backward_ns[i]);
    return true;
}
