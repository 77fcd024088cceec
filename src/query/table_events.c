/* table_events.c: the tables by operator and by shape. They are torch's key_averages(), from the trace alone.
 *
 * An event's self value is its own value less its children's. Only the sums by row are needed, so each event
 * adds to its own row and subtracts from its parent's row, and no self value is stored for an event. */
#include "analyze/call_tree.h"
#include "analyze/flops.h"
#include "query/table.h"

typedef struct {
    hs_table *table;
    const hs_analysis *a;
    const hs_events *events;
    uint32_t *row_of;  /* For each event, the index of its table row; HS_NONE if torch hides the event. */
    uint8_t *children; /* For each event, its number of children (0, 1, or 2 for more), and the MERGED bit. */
} table_builder;

/* torch merges an only child into a parent of the same name, which then adopts its children. */
enum { MERGED = 0x80 };

static int64_t *values_of(const table_builder *b, hs_row event) {
    assert(b->row_of[event] != HS_NONE);
    return b->table->rows.at[b->row_of[event]].value;
}

/* Whether the event is neither hidden nor merged into its parent. */
static bool is_counted(const table_builder *b, hs_row event) {
    return b->row_of[event] != HS_NONE && !(b->children[event] & MERGED);
}

static bool merges_into_parent(const table_builder *b, hs_row event) {
    hs_row parent = b->a->parent[event];
    if (parent == HS_NONE || (b->children[parent] & ~MERGED) != 1)
        return false;
    /* All ProfilerStep#N have one name in the table. */
    return b->events->name[event] == b->events->name[parent] ||
           (hs_event_is(b->a, event, HS_IS_STEP) && hs_event_is(b->a, parent, HS_IS_STEP));
}

static void count_children(table_builder *b) {
    for (hs_row event = 0; event < b->events->rows.len; event++) {
        hs_row parent = b->a->parent[event];
        if (parent != HS_NONE && b->children[parent] < 2)
            b->children[parent]++;
    }
}

/* The event's table row, or HS_NONE if out of memory. For each kind of row, `caches` maps (name, shapes) to
 * rows. */
static uint32_t find_row(table_builder *b, hs_row event, hs_map *caches) {
    static const uint8_t row_kinds[HS_EVENT_KINDS] = {[HS_EVENT_OP] = HS_ROW_OP,
                                                      [HS_EVENT_BACKWARD_OP] = HS_ROW_OP,
                                                      [HS_EVENT_ANNOTATION] = HS_ROW_ANNOTATION,
                                                      [HS_EVENT_CALL] = HS_ROW_CALL,
                                                      [HS_EVENT_FRAME] = HS_ROW_FRAME};
    const hs_profile *p = b->a->profile;
    hs_row_kind kind = row_kinds[b->events->kind[event]];
    hs_str name = b->events->name[event];
    hs_str shapes = b->table->by == HS_BY_SHAPE ? p->op_args.at[b->events->op_args[event]].shapes : 0;
    uint32_t *slot = hs_map_slot(&caches[kind], hs_key(name, shapes));
    if (!slot)
        return HS_NONE;
    if (*slot == HS_NONE) {
        const char *text = hs_event_is(b->a, event, HS_IS_STEP) ? "ProfilerStep*" : hs_name(p, name);
        *slot = hs_table_find_row(b->table,
                                  (hs_row_key){.name = text, .shapes = hs_name(p, shapes), .kind = kind});
    }
    return *slot;
}

/* Fills `row_of`. A merged event takes its parent's row, so that its children and kernels
 * are charged there. */
static bool assign_rows(table_builder *b) {
    hs_map caches[HS_ROW_FRAME + 1] = {0};
    bool ok = true;
    count_children(b);
    for (hs_row event = 0; ok && event < b->events->rows.len; event++) {
        if (hs_event_is(b->a, event, HS_IS_HIDDEN))
            continue;
        if (merges_into_parent(b, event)) {
            b->children[event] |= MERGED;
            b->row_of[event] = b->row_of[b->a->parent[event]];
        } else {
            b->row_of[event] = find_row(b, event, caches);
            ok = b->row_of[event] != HS_NONE;
        }
    }
    for (size_t kind = 0; kind < HS_COUNT(caches); kind++)
        hs_map_free(&caches[kind]);
    return ok;
}

/* What an event's time on the host stands for in the whole run. In a trace with kernels, only those count. */
static double run_scale(const hs_analysis *a, hs_row event) {
    if (!a->profile->recorded)
        return a->profile->gpu_events.rows.len ? 0 : 1;
    hs_row outer = a->outer_op[event];
    if (outer == HS_NONE)
        return 0;
    return hs_cost_op_scale(hs_cost_cell_at(&a->table, hs_event_probe_ns(&a->profile->events, outer)));
}

static void add_cpu_time(table_builder *b) {
    for (hs_row event = 0; event < b->events->rows.len; event++) {
        if (!is_counted(b, event))
            continue;
        hs_row parent = b->a->parent[event];
        int64_t dur_ns = b->events->dur_ns[event];
        hs_table_row *row = &b->table->rows.at[b->row_of[event]];
        if (!row->value[HS_CALLS])
            row->nested = parent != HS_NONE;
        row->value[HS_CALLS]++;
        row->value[HS_CPU_NS] += dur_ns;
        row->value[HS_SELF_CPU_NS] += dur_ns;
        row->value[HS_RUN_NS] += hs_scale(dur_ns, run_scale(b->a, event));
        if (parent == HS_NONE)
            continue;
        values_of(b, parent)[HS_SELF_CPU_NS] -= dur_ns;
        values_of(b, parent)[HS_RUN_NS] -= hs_scale(dur_ns, run_scale(b->a, parent));
    }
}

static bool add_to_memory_row(table_builder *b, const char *name, int device, int64_t bytes) {
    uint32_t index = hs_table_find_row(b->table, (hs_row_key){.name = name, .kind = HS_ROW_MEMORY});
    if (index == HS_NONE)
        return false;
    int64_t *value = b->table->rows.at[index].value;
    value[HS_CALLS]++;
    if (device == HS_HOST) {
        value[HS_CPU_BYTES] += bytes;
        value[HS_SELF_CPU_BYTES] += bytes;
    } else {
        value[HS_DEVICE_BYTES] += bytes;
        value[HS_SELF_DEVICE_BYTES] += bytes;
    }
    return true;
}

static bool add_memory_outside_events(table_builder *b) {
    const hs_profile *p = b->a->profile;
    const hs_allocations *all = &p->allocations;
    int64_t covered_until_ns = INT64_MIN;
    hs_row event = 0;
    bool ok = true;
    for (hs_row row = 0; ok && row < all->rows.len; row++) {
        for (; event < b->events->rows.len && b->events->start_ns[event] <= all->time_ns[row]; event++)
            if (b->row_of[event] != HS_NONE)
                covered_until_ns = hs_max(covered_until_ns, hs_event_end(b->events, event));
        if (all->time_ns[row] > covered_until_ns)
            ok = add_to_memory_row(b, "[memory]", all->device[row], all->bytes[row]);
    }
    for (size_t i = 0; ok && i < p->ooms.len; i++)
        ok = add_to_memory_row(b, "[OutOfMemory]", p->ooms.at[i].device, p->ooms.at[i].bytes);
    return ok;
}

/* How many of the ascending `times_ns` are at or before `end_ns`. Most events hold only an allocation or two,
 * so the range of the binary search is found by doubling. */
static size_t count_until_galloping(const int64_t *times_ns, size_t len, int64_t end_ns) {
    size_t bound = 1;
    while (bound < len && times_ns[bound] <= end_ns)
        bound *= 2;
    return hs_count_until(times_ns, bound < len ? bound : len, sizeof *times_ns, end_ns);
}

/* Adds the memory of the host, or of all GPUs, to the measures `total` and `self`. As in torch, an event's
 * memory is everything that was allocated and freed while it ran, on any thread. That is a difference of two
 * prefix sums. */
static bool add_memory(table_builder *b, bool on_host, hs_measure total, hs_measure self) {
    const hs_allocations *all = &b->a->profile->allocations;
    hs_row len = all->rows.len, first = 0;
    while (first < len && (all->device[first] == HS_HOST) != on_host)
        first++;
    if (first == len)
        return true;
    int64_t *bytes_before = hs_new(int64_t, len + 1);
    if (!bytes_before)
        return false;
    for (hs_row row = 0; row < len; row++) {
        bool is_included = (all->device[row] == HS_HOST) == on_host;
        bytes_before[row + 1] = bytes_before[row] + (is_included ? all->bytes[row] : 0);
    }
    for (hs_row event = 0; event < b->events->rows.len; event++) {
        while (first < len && all->time_ns[first] < b->events->start_ns[event])
            first++;
        int64_t end_ns = hs_event_end(b->events, event);
        if (first == len || all->time_ns[first] > end_ns || !is_counted(b, event))
            continue;
        size_t inside = count_until_galloping(all->time_ns + first, len - first, end_ns);
        int64_t bytes = bytes_before[first + inside] - bytes_before[first];
        values_of(b, event)[total] += bytes;
        values_of(b, event)[self] += bytes;
        if (b->a->parent[event] != HS_NONE)
            values_of(b, b->a->parent[event])[self] -= bytes;
    }
    free(bytes_before);
    return true;
}

static bool add_unowned_device_time(table_builder *b, int64_t calls, int64_t dur_ns, int64_t run_ns) {
    uint32_t index =
        hs_table_find_row(b->table, (hs_row_key){.name = "[no operator]", .kind = HS_ROW_KERNEL});
    if (index == HS_NONE)
        return false;
    int64_t *value = b->table->rows.at[index].value;
    value[HS_CALLS] += calls;
    value[HS_DEVICE_NS] += dur_ns;
    value[HS_SELF_DEVICE_NS] += dur_ns;
    value[HS_RUN_NS] += run_ns;
    return true;
}

/* Charges each GPU event to the self time of the host event that owns it, and to the totals of that event and
 * its ancestors. In torch's table only an operator can be an owner. */
static bool add_device_time(table_builder *b) {
    const hs_gpu_events *gpu = &b->a->profile->gpu_events;
    if (!gpu->rows.len)
        return true;
    int64_t *device_ns = hs_new(int64_t, b->events->rows.len); /* For each event. */
    if (!device_ns)
        return false;
    int64_t unowned_calls = 0, unowned_ns = 0, unowned_run_ns = 0;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        hs_row owner = hs_gpu_event_owner(b->a, row);
        bool is_owned = owner != HS_NONE && b->row_of[owner] != HS_NONE &&
                        (!b->table->as_torch || hs_event_is_op(b->events, owner));
        if (is_owned) {
            device_ns[owner] += gpu->dur_ns[row];
            values_of(b, owner)[HS_SELF_DEVICE_NS] += gpu->dur_ns[row];
            values_of(b, owner)[HS_RUN_NS] += hs_table_kernel_run_ns(b->a, row);
        } else if (gpu->kind[row] != HS_GPU_EVENT_ANNOTATION) {
            unowned_ns += gpu->dur_ns[row];
            unowned_run_ns += hs_table_kernel_run_ns(b->a, row);
            unowned_calls++;
        }
    }
    /* Children come after their parents, so going backwards completes each total before it is passed up. */
    for (hs_row event = b->events->rows.len; event-- > 0;) {
        if (!device_ns[event])
            continue;
        if (is_counted(b, event))
            values_of(b, event)[HS_DEVICE_NS] += device_ns[event];
        if (b->a->parent[event] != HS_NONE)
            device_ns[b->a->parent[event]] += device_ns[event];
    }
    free(device_ns);
    if (!unowned_calls || b->table->as_torch)
        return true;
    return add_unowned_device_time(b, unowned_calls, unowned_ns, unowned_run_ns);
}

/* Adds an operator's FLOPs to its own row and to those of the operators around it. The climb stops below an
 * operator that has a formula of its own, whose count already includes this one. */
static void charge_flops(table_builder *b, hs_row event, int64_t flops) {
    enum { MAX_DEPTH = 16 };
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        if (is_counted(b, event))
            values_of(b, event)[HS_FLOPS] += flops;
        event = b->a->parent[event];
        if (event == HS_NONE || !hs_event_is_op(b->events, event) ||
            hs_event_is(b->a, event, HS_IS_FLOPS_COUNTED))
            return;
    }
}

static bool add_flops(table_builder *b) {
    const hs_profile *p = b->a->profile;
    /* Parsing shapes is slow, so the count is cached for each name and set of arguments. */
    HS_VEC(int64_t) cache = {0};
    hs_map index = {0};
    bool ok = true;
    for (hs_row event = 0; event < b->events->rows.len; event++) {
        uint32_t args_id = b->events->op_args[event];
        if (!args_id || !hs_event_is(b->a, event, HS_IS_FLOPS_COUNTED))
            continue;
        hs_str name = b->events->name[event];
        int64_t *flops = hs_map_item(&index, hs_key(name, args_id), &cache);
        if (!flops) {
            ok = false;
            break;
        }
        if (!*flops) {
            const hs_op_args *args = &p->op_args.at[args_id];
            *flops = hs_flops_count(hs_name(p, name), hs_name(p, args->shapes), hs_name(p, args->values));
        }
        charge_flops(b, event, *flops);
    }
    hs_vec_free(&cache);
    hs_map_free(&index);
    return ok;
}

/* Children that overlap each other can add up to more than their parent, which leaves it a negative self
 * time. That always happens among Python frames, whose rows stay as torch has them. */
static void clamp_self_times(hs_table *table) {
    for (hs_table_row *row = table->rows.at; row != hs_vec_end(&table->rows); row++)
        if (row->key.kind != HS_ROW_FRAME)
            row->value[HS_SELF_CPU_NS] = hs_max(0, row->value[HS_SELF_CPU_NS]);
}

bool hs_table_add_events(hs_table *table, const hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    table_builder b = {.table = table,
                       .a = a,
                       .events = events,
                       .row_of = hs_new_ids(events->rows.len),
                       .children = hs_new(uint8_t, events->rows.len)};
    bool ok = b.row_of && b.children && assign_rows(&b);
    if (ok)
        add_cpu_time(&b);
    ok = ok && add_memory(&b, true, HS_CPU_BYTES, HS_SELF_CPU_BYTES) &&
         add_memory(&b, false, HS_DEVICE_BYTES, HS_SELF_DEVICE_BYTES) && add_memory_outside_events(&b) &&
         add_device_time(&b) && add_flops(&b);
    if (!table->as_torch)
        clamp_self_times(table);
    free(b.row_of);
    free(b.children);
    return ok;
}
