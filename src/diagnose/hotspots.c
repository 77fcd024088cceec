#include "diagnose/hotspots.h"

#include "analyze/attribution.h"

enum { MAX_HOTSPOTS = 25 };
#define MIN_SHARE 0.001

typedef struct {
    const hs_analysis *a;
    hs_strings *pool;
    int64_t *cell_ns;
    hs_text name;
    bool failed;
} builder;

static const char *keep(builder *b, const char *text) {
    return hs_strings_keep(b->pool, text, &b->failed);
}

static bool is_listed(const builder *b, const hs_line_sums *sums, size_t index, size_t max_len) {
    return !b->failed && index < sums->rows.len && index < max_len &&
           hs_share(sums->rows.at[index].self_ns, b->a->table.totals.total_ns) >= MIN_SHARE;
}

static hs_library_hotspot library_hotspot_of(builder *b, const hs_line_sum *row) {
    const hs_profile *p = b->a->profile;
    hs_text_clear(&b->name);
    hs_format_library_frame(&b->name, p, row->at.frame);
    b->failed |= b->name.failed;
    return (hs_library_hotspot){keep(b, hs_text_string(&b->name)),
                                keep(b, hs_name(p, row->file)),
                                keep(b, hs_name(p, row->function)),
                                row->line,
                                row->self_ns,
                                row->total_ns,
                                (hs_activity)hs_largest_of(row->activity_ns, HS_ACTIVITIES)};
}

static void find_library_under(builder *b, const hs_line_sum *line, hs_hotspot *hotspot) {
    const hs_cost_table *table = &b->a->table;
    for (size_t i = 0; i < table->cells.len; i++) {
        hs_scope_id id = table->cells.at[i].line;
        const hs_scope *scope = id == HS_NONE ? NULL : &b->a->profile->scopes.at[id];
        b->cell_ns[i] =
            scope && scope->file == line->file && scope->line == line->line ? table->cells.at[i].ns : 0;
    }
    hs_line_sums sums = {0};
    b->failed |= !hs_sum_by_library_function(b->a, b->cell_ns, false, &sums);
    for (size_t i = 0; is_listed(b, &sums, i, HS_COUNT(hotspot->library)); i++)
        hotspot->library[i] = library_hotspot_of(b, &sums.rows.at[i]);
    hs_line_sums_free(&sums);
}

static hs_hotspot hotspot_of(builder *b, const hs_line_sum *row) {
    hs_location at = hs_location_at(b->a->profile, row->file, row->line);
    hs_hotspot hotspot = {{keep(b, at.file), keep(b, at.source), "", at.line},
                          keep(b, hs_name(b->a->profile, row->function)),
                          row->self_ns,
                          .activity = (hs_activity)hs_largest_of(row->activity_ns, HS_ACTIVITIES)};
    memcpy(hotspot.work_ns, row->work_ns, sizeof hotspot.work_ns);
    if (b->a->table.library.len)
        find_library_under(b, row, &hotspot);
    return hotspot;
}

static void find_modules(builder *b, hs_hotspots *hotspots) {
    const hs_profile *p = b->a->profile;
    size_t len = hs_strings_count(&p->strings);
    int64_t *type_ns = hs_new(int64_t, len);
    b->failed |= !type_ns;
    for (hs_scope_id id = 0; type_ns && id < p->scopes.len; id++) {
        hs_scope_id module = b->a->table.scope_ns[id] ? hs_scope_nearest(p, id, HS_SCOPE_MODULE) : HS_NONE;
        if (module != HS_NONE)
            type_ns[p->scopes.at[module].file] += b->a->table.scope_ns[id];
    }
    for (size_t i = 0; type_ns && i < HS_COUNT(hotspots->modules); i++) {
        hs_str type = (hs_str)hs_largest_of(type_ns, len);
        if (hs_share(type_ns[type], b->a->table.totals.total_ns) >= MIN_SHARE)
            hotspots->modules[i] = (hs_module_hotspot){keep(b, hs_name(p, type)), type_ns[type]};
        type_ns[type] = 0;
    }
    free(type_ns);
}

bool hs_hotspots_fill(hs_hotspots *hotspots, const hs_analysis *a, hs_strings *pool) {
    builder b = {a, pool, hs_new(int64_t, a->table.cells.len)};
    hs_line_sums lines = {0}, library = {0};
    b.failed = !b.cell_ns || !hs_sum_by_line(a, NULL, &lines) ||
               !hs_sum_by_library_function(a, NULL, false, &library);
    for (size_t i = 0; is_listed(&b, &lines, i, MAX_HOTSPOTS); i++) {
        hs_hotspot hotspot = hotspot_of(&b, &lines.rows.at[i]);
        b.failed |= !hs_vec_push(&hotspots->lines, hotspot);
    }
    for (size_t i = 0; is_listed(&b, &library, i, MAX_HOTSPOTS); i++) {
        hs_library_hotspot hotspot = library_hotspot_of(&b, &library.rows.at[i]);
        b.failed |= !hs_vec_push(&hotspots->library, hotspot);
    }
    find_modules(&b, hotspots);
    hs_line_sums_free(&lines);
    hs_line_sums_free(&library);
    hs_text_free(&b.name);
    free(b.cell_ns);
    return !b.failed;
}

void hs_hotspots_free(hs_hotspots *hotspots) {
    hs_vec_free(&hotspots->lines);
    hs_vec_free(&hotspots->library);
}
