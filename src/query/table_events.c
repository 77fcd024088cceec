/* The table by operator or shape: torch's key_averages(), from the trace alone.
 *
 * A self value is an event's own less its children's. Sums commute, so each event adds to its own row and
 * subtracts from its parent's, and no value needs storing for each event. */
#include "analyze/call_tree.h"
#include "analyze/flops.h"
#include "query/table.h"

typedef struct {
    hs_table *table;
    const hs_analysis *a;
    const hs_events *events;
    uint32_t *row_of;  /* For each event its row; HS_NONE if torch hides it. */
    uint8_t *children; /* For each event, up to 2; or MERGED. */
} adder;

/* torch merges an only child into a parent of the same name, which then adopts its children. */
enum { MERGED = 0x80 };

static int64_t *values_of(const adder *t, hs_row event) {
    return t->table->rows.at[t->row_of[event]].value;
}

static bool counts(const adder *t, hs_row event) {
    return t->row_of[event] != HS_NONE && !(t->children[event] & MERGED);
}

static bool is_merged(const adder *t, hs_row row) {
    hs_row parent = t->a->parent[row];
    return parent != HS_NONE && (t->children[parent] & ~MERGED) == 1 &&
           (t->events->name[row] == t->events->name[parent] ||
            (hs_event_is(t->a, row, HS_IS_STEP) && hs_event_is(t->a, parent, HS_IS_STEP)));
}

/* A merged event takes its parent's row, so that its children and kernels land there. */
static bool assign_rows(adder *t) {
    static const uint8_t kinds[HS_EVENT_KINDS] = {HS_ROW_OP, HS_ROW_OP, HS_ROW_ANNOTATION, HS_ROW_CALL,
                                                  HS_ROW_FRAME};
    const hs_profile *p = t->a->profile;
    hs_map index[HS_ROW_FRAME + 1] = {0};
    bool ok = true;
    for (hs_row row = 0; row < t->events->rows.len; row++)
        if (t->a->parent[row] != HS_NONE)
            t->children[t->a->parent[row]] += t->children[t->a->parent[row]] < 2;
    for (hs_row row = 0; ok && row < t->events->rows.len; row++) {
        if (hs_event_is(t->a, row, HS_IS_HIDDEN))
            continue;
        if (is_merged(t, row)) {
            t->children[row] |= MERGED;
            t->row_of[row] = t->row_of[t->a->parent[row]];
            continue;
        }
        hs_row_kind kind = kinds[t->events->kind[row]];
        hs_str name = t->events->name[row],
               shapes = t->table->by == HS_BY_SHAPE ? p->details.at[t->events->detail[row]].shapes : 0;
        uint32_t *slot = hs_map_slot(&index[kind], hs_key(name, shapes));
        if (slot && *slot == HS_NONE) {
            const char *text = hs_event_is(t->a, row, HS_IS_STEP) ? "ProfilerStep*" : hs_name(p, name);
            *slot = hs_table_find(t->table,
                                  (hs_row_key){.name = text, .shapes = hs_name(p, shapes), .kind = kind});
        }
        ok = slot && (t->row_of[row] = *slot) != HS_NONE;
    }
    for (size_t kind = 0; kind < HS_COUNT(index); kind++)
        hs_map_free(&index[kind]);
    return ok;
}

static void add_times(adder *t) {
    for (hs_row row = 0; row < t->events->rows.len; row++) {
        hs_row parent = t->a->parent[row];
        if (!counts(t, row))
            continue;
        int64_t *value = values_of(t, row), dur_ns = t->events->dur_ns[row];
        if (!value[HS_CALLS]++)
            t->table->rows.at[t->row_of[row]].nested = parent != HS_NONE;
        value[HS_CPU_NS] += dur_ns;
        value[HS_SELF_CPU_NS] += dur_ns;
        if (parent != HS_NONE)
            values_of(t, parent)[HS_SELF_CPU_NS] -= dur_ns;
    }
}

static bool add_loose_memory(adder *t, const char *name, int device, int64_t bytes) {
    uint32_t index = hs_table_find(t->table, (hs_row_key){.name = name, .kind = HS_ROW_MEMORY});
    if (index == HS_NONE)
        return false;
    int64_t *value = t->table->rows.at[index].value;
    value[HS_CALLS]++;
    value[device == HS_HOST ? HS_CPU_BYTES : HS_DEVICE_BYTES] += bytes;
    value[device == HS_HOST ? HS_SELF_CPU_BYTES : HS_SELF_DEVICE_BYTES] += bytes;
    return true;
}

static bool add_memory_outside_events(adder *t) {
    const hs_profile *p = t->a->profile;
    int64_t covered_until_ns = INT64_MIN;
    bool ok = true;
    for (hs_row row = 0, next = 0; ok && row < p->allocations.rows.len; row++) {
        for (; next < t->events->rows.len && t->events->start_ns[next] <= p->allocations.time_ns[row]; next++)
            if (t->row_of[next] != HS_NONE)
                covered_until_ns = hs_max(covered_until_ns, hs_event_end(t->events, next));
        if (p->allocations.time_ns[row] > covered_until_ns)
            ok = add_loose_memory(t, "[memory]", p->allocations.device[row], p->allocations.bytes[row]);
    }
    for (size_t i = 0; ok && i < p->refusals.len; i++)
        ok = add_loose_memory(t, "[OutOfMemory]", p->refusals.at[i].device, p->refusals.at[i].bytes);
    return ok;
}

/* An event's memory is all that was allocated and freed while it ran, on any thread. */
static bool add_memory(adder *t, bool on_host, hs_measure total, hs_measure self) {
    const hs_allocations *all = &t->a->profile->allocations;
    hs_row len = all->rows.len, first = 0;
    while (first < len && (all->device[first] == HS_HOST) != on_host)
        first++;
    if (first == len)
        return true;
    int64_t *sum_before = hs_new(int64_t, len + 1);
    if (!sum_before)
        return false;
    for (hs_row row = 0; row < len; row++)
        sum_before[row + 1] =
            sum_before[row] + ((all->device[row] == HS_HOST) == on_host ? all->bytes[row] : 0);
    for (hs_row row = 0; row < t->events->rows.len; row++) {
        while (first < len && all->time_ns[first] < t->events->start_ns[row])
            first++;
        int64_t end_ns = hs_event_end(t->events, row);
        size_t reach = 1; /* Most events hold an allocation or two at most, so gallop. */
        if (first == len || all->time_ns[first] > end_ns || !counts(t, row))
            continue;
        while (reach < len - first && all->time_ns[first + reach] <= end_ns)
            reach *= 2;
        size_t inside = hs_count_until(all->time_ns + first, reach < len - first ? reach : len - first,
                                       sizeof(int64_t), end_ns);
        int64_t bytes = sum_before[first + inside] - sum_before[first];
        values_of(t, row)[total] += bytes;
        values_of(t, row)[self] += bytes;
        if (t->a->parent[row] != HS_NONE)
            values_of(t, t->a->parent[row])[self] -= bytes;
    }
    free(sum_before);
    return true;
}

static bool add_device_time(adder *t) {
    const hs_work *work = &t->a->profile->work;
    if (!work->rows.len)
        return true;
    int64_t *held_ns = hs_new(int64_t, t->events->rows.len), unowned_ns = 0, unowned = 0;
    if (!held_ns)
        return false;
    for (hs_row row = 0; row < work->rows.len; row++) {
        hs_row owner = hs_work_owner(t->a, row);
        if (owner != HS_NONE && t->row_of[owner] != HS_NONE &&
            (!t->table->as_torch || hs_event_is_op(t->events, owner))) {
            held_ns[owner] += work->dur_ns[row];
            values_of(t, owner)[HS_SELF_DEVICE_NS] += work->dur_ns[row];
        } else if (work->kind[row] != HS_WORK_ANNOTATION) {
            unowned_ns += work->dur_ns[row];
            unowned++;
        }
    }
    for (hs_row row = t->events->rows.len; row-- > 0;) {
        if (held_ns[row] && counts(t, row))
            values_of(t, row)[HS_DEVICE_NS] += held_ns[row];
        if (held_ns[row] && t->a->parent[row] != HS_NONE)
            held_ns[t->a->parent[row]] += held_ns[row];
    }
    free(held_ns);
    if (!unowned || t->table->as_torch)
        return true;
    uint32_t index = hs_table_find(t->table, (hs_row_key){.name = "[no operator]", .kind = HS_ROW_KERNEL});
    if (index == HS_NONE)
        return false;
    int64_t *value = t->table->rows.at[index].value;
    value[HS_CALLS] += unowned;
    value[HS_DEVICE_NS] += unowned_ns;
    value[HS_SELF_DEVICE_NS] += unowned_ns;
    return true;
}

/* Counts for each counted operator that has none around it, and for the operators that hold it. */
static bool add_flops(adder *t) {
    enum { DEEPEST = 16 };
    const hs_profile *p = t->a->profile;
    HS_VEC(int64_t) known = {0};
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < t->events->rows.len; row++) {
        if (!t->events->detail[row] || !hs_event_is(t->a, row, HS_IS_COUNTED))
            continue;
        hs_row chain[DEEPEST] = {row};
        size_t len = 1;
        bool nested = false;
        for (hs_row up = t->a->parent[row];
             up != HS_NONE && len < DEEPEST && hs_event_is_op(t->events, up) && !nested;
             up = t->a->parent[up]) {
            nested = hs_event_is(t->a, up, HS_IS_COUNTED);
            chain[len] = up;
            len += !nested;
        }
        int64_t *flops = hs_map_item(&index, hs_key(t->events->name[row], t->events->detail[row]), &known);
        hs_detail detail = p->details.at[t->events->detail[row]];
        if ((ok = flops) && !*flops)
            *flops = hs_flops(hs_name(p, t->events->name[row]), hs_name(p, detail.shapes),
                              hs_name(p, detail.values));
        for (size_t i = 0; ok && i < len; i++)
            if (counts(t, chain[i]))
                values_of(t, chain[i])[HS_FLOPS] += *flops;
    }
    hs_vec_free(&known);
    hs_map_free(&index);
    return ok;
}

bool hs_table_add_events(hs_table *table, const hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    adder t = {table, a, events, hs_new_ids(events->rows.len), hs_new(uint8_t, events->rows.len)};
    bool ok = t.row_of && t.children && assign_rows(&t);
    if (ok)
        add_times(&t);
    ok = ok && add_memory(&t, true, HS_CPU_BYTES, HS_SELF_CPU_BYTES) &&
         add_memory(&t, false, HS_DEVICE_BYTES, HS_SELF_DEVICE_BYTES) && add_memory_outside_events(&t) &&
         add_device_time(&t) && add_flops(&t);
    /* Ranges that cross can overdraw their parent. Python frames do so by construction, and stay as torch has
     * them. */
    for (size_t i = 0; !table->as_torch && i < table->rows.len; i++)
        if (table->rows.at[i].key.kind != HS_ROW_FRAME)
            table->rows.at[i].value[HS_SELF_CPU_NS] = hs_max(0, table->rows.at[i].value[HS_SELF_CPU_NS]);
    free(t.row_of);
    free(t.children);
    return ok;
}
