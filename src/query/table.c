#include "query/table.h"

const char *const hs_by_names[HS_BY_COUNT] = {"op", "shape", "kernel", "module", "function", "line"};

const char *hs_table_keep(hs_table *table, const char *text) {
    hs_str id = hs_intern(&table->strings, hs_slice_of(text ? text : ""));
    return id == HS_NONE ? NULL : hs_string(&table->strings, id);
}

uint32_t hs_table_find(hs_table *table, hs_row_key key) {
    hs_row_key kept = {hs_table_keep(table, key.name), hs_table_keep(table, key.shapes),
                       hs_table_keep(table, key.file), key.line, key.kind};
    if (!kept.name || !kept.shapes || !kept.file || !hs_vec_reserve(&table->rows, table->rows.len + 1))
        return HS_NONE;
    /* Kept texts are unique, so the key's bytes identify the row. */
    uint64_t words[] = {(uintptr_t)kept.name, (uintptr_t)kept.shapes, (uintptr_t)kept.file,
                        hs_key(kept.line, kept.kind)};
    hs_str id = hs_intern(&table->keys, (hs_slice){(const char *)words, sizeof words});
    if (id == HS_NONE)
        return HS_NONE;
    if (id > table->rows.len)
        table->rows.at[table->rows.len++] = (hs_table_row){.key = kept, .function = "", .source = ""};
    return id - 1;
}

/* Every kind of work with `as_torch`, else kernels only. */
static bool add_work(hs_table *table, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < p->work.rows.len; row++) {
        if (p->work.kind[row] != HS_WORK_KERNEL && !table->as_torch)
            continue;
        hs_str name = p->work.name[row];
        hs_row_kind kind = p->work.kind[row] == HS_WORK_ANNOTATION ? HS_ROW_DEVICE_ANNOTATION : HS_ROW_KERNEL;
        uint32_t *slot = hs_map_slot(&index, hs_key(name, kind));
        if (slot && *slot == HS_NONE)
            *slot = hs_table_find(
                table, (hs_row_key){.name = a->traits[name] & HS_IS_STEP ? "ProfilerStep*" : hs_name(p, name),
                                    .kind = kind});
        if (!(ok = slot && *slot != HS_NONE))
            break;
        int64_t *value = table->rows.at[*slot].value;
        value[HS_CALLS]++;
        value[HS_DEVICE_NS] += p->work.dur_ns[row];
        value[HS_SELF_DEVICE_NS] += p->work.dur_ns[row];
    }
    hs_map_free(&index);
    return ok;
}

hs_stage hs_table_stage(hs_by by) {
    return by <= HS_BY_KERNEL ? HS_STAGE_TREE : HS_STAGE_SCOPES;
}

bool hs_table_add(hs_table *table, const hs_analysis *a) {
    table->has_memory |= a->profile->allocations.rows.len > 0;
    table->has_device |= a->profile->work.rows.len > 0;
    if (table->by == HS_BY_KERNEL)
        return add_work(table, a);
    if (table->by > HS_BY_KERNEL)
        return hs_table_add_scopes(table, a);
    return hs_table_add_events(table, a) && (!table->as_torch || add_work(table, a));
}

void hs_table_free(hs_table *table) {
    hs_vec_free(&table->rows);
    hs_strings_free(&table->strings);
    hs_strings_free(&table->keys);
}
