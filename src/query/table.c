/* table.c: a table's rows and texts, the rows of GPU events, and the choice among the other
 * kinds of table. */
#include "query/table.h"

#include "analyze/costs/activities.h"

const char *const hs_by_names[HS_BY_COUNT] = {"op", "shape", "kernel", "module", "function", "line"};

const char *hs_table_keep_text(hs_table *table, const char *text) {
    hs_str id = hs_intern(&table->strings, hs_slice_of(text ? text : ""));
    return id == HS_NONE ? NULL : hs_string(&table->strings, id);
}

uint32_t hs_table_find_row(hs_table *table, hs_row_key key) {
    key.name = hs_table_keep_text(table, key.name);
    key.shapes = hs_table_keep_text(table, key.shapes);
    key.file = hs_table_keep_text(table, key.file);
    /* Reserve first, so that a key is never added without its row. */
    if (!key.name || !key.shapes || !key.file || !hs_vec_reserve(&table->rows, table->rows.len + 1))
        return HS_NONE;
    /* Kept texts are unique, so their addresses can stand for them. */
    uint64_t packed[] = {(uintptr_t)key.name, (uintptr_t)key.shapes, (uintptr_t)key.file,
                         hs_key(key.line, key.kind)};
    hs_str id = hs_intern(&table->keys, (hs_slice){(const char *)packed, sizeof packed});
    if (id == HS_NONE)
        return HS_NONE;
    if (id > table->rows.len)
        table->rows.at[table->rows.len++] = (hs_table_row){.key = key, .function = "", .source = ""};
    assert(id <= table->rows.len);
    return id - 1;
}

/* The row of a GPU event, or HS_NONE if out of memory. `cache` maps (name, kind) to rows. */
static uint32_t row_of_gpu_event(hs_table *table, const hs_analysis *a, hs_row gpu_event, hs_map *cache) {
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    hs_str name = gpu->name[gpu_event];
    hs_row_kind kind =
        gpu->kind[gpu_event] == HS_GPU_EVENT_ANNOTATION ? HS_ROW_DEVICE_ANNOTATION : HS_ROW_KERNEL;
    uint32_t *slot = hs_map_slot(cache, hs_key(name, kind));
    if (!slot)
        return HS_NONE;
    if (*slot == HS_NONE) {
        const char *text = a->op_classes[name] & HS_IS_STEP ? "ProfilerStep*" : hs_name(a->profile, name);
        *slot = hs_table_find_row(table, (hs_row_key){.name = text, .kind = kind});
    }
    return *slot;
}

int64_t hs_table_kernel_run_ns(const hs_analysis *a, hs_row row) {
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    if (!a->profile->recorded || gpu->kind[row] == HS_GPU_EVENT_ANNOTATION)
        return gpu->kind[row] == HS_GPU_EVENT_ANNOTATION ? 0 : gpu->dur_ns[row];
    return hs_scale(gpu->dur_ns[row],
                    hs_cost_kernel_scale(hs_cost_cell_at(&a->table, hs_launch_probe_ns(a, row))));
}

/* Adds the kernels. With `as_torch`, also adds copies, memsets and annotations. */
static bool add_gpu_events(hs_table *table, const hs_analysis *a) {
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    hs_map cache = {0};
    bool ok = true;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        if (gpu->kind[row] != HS_GPU_EVENT_KERNEL && !table->as_torch)
            continue;
        uint32_t index = row_of_gpu_event(table, a, row, &cache);
        if (index == HS_NONE) {
            ok = false;
            break;
        }
        int64_t *value = table->rows.at[index].value;
        value[HS_CALLS]++;
        value[HS_DEVICE_NS] += gpu->dur_ns[row];
        value[HS_SELF_DEVICE_NS] += gpu->dur_ns[row];
        value[HS_RUN_NS] += hs_table_kernel_run_ns(a, row);
    }
    hs_map_free(&cache);
    return ok;
}

hs_stage hs_table_stage(hs_by by, bool is_recording) {
    return by <= HS_BY_KERNEL && !is_recording ? HS_STAGE_TREE : HS_STAGE_ALL;
}

bool hs_table_add(hs_table *table, const hs_analysis *a) {
    assert(table->by < HS_BY_COUNT && a->stage >= hs_table_stage(table->by, a->profile->recorded));
    hs_interval life = a->stage == HS_STAGE_ALL ? a->table.life : hs_life_of(a->profile);
    table->life_ns += life.end_ns - life.start_ns;
    table->has_recording |= a->profile->recorded;
    table->has_memory |= a->profile->allocations.rows.len > 0;
    table->has_device |= a->profile->gpu_events.rows.len > 0;
    switch (table->by) {
    case HS_BY_OP:
    case HS_BY_SHAPE: return hs_table_add_events(table, a) && (!table->as_torch || add_gpu_events(table, a));
    case HS_BY_KERNEL: return add_gpu_events(table, a);
    default: return hs_table_add_scopes(table, a);
    }
}

void hs_table_free(hs_table *table) {
    hs_vec_free(&table->rows);
    hs_strings_free(&table->strings);
    hs_strings_free(&table->keys);
}
