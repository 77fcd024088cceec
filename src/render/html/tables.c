/* The page's tables and source listings. To save space, a table is written as {omitted, keys, rows}, with
 * each row an array in the order of the keys. */
#include "analyze/attribution.h"
#include "render/html/parts.h"
#include "render/top/table_grid.h"

#include <math.h>
#include <stdio.h>

static void begin_table(hs_json_writer *w, const char *key, size_t rows, size_t max_items) {
    hs_json_write_open(w, key, '{', true);
    hs_json_write_integer(w, "omitted", (int64_t)(rows > max_items ? rows - max_items : 0));
}

static void begin_rows(hs_json_writer *w, const char *const *keys, size_t len) {
    hs_json_write_strings(w, "keys", keys, len);
    hs_json_write_open(w, "rows", '[', true);
}

static void end_table(hs_json_writer *w) {
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
}

void hs_html_write_table(hs_json_writer *w, const char *key, const hs_table *table, size_t max_items) {
    hs_grid grid = hs_table_grid(table, max_items);
    begin_table(w, key, table->rows.len, max_items);
    hs_json_write_open(w, "keys", '[', true);
    for (size_t i = 0; i < grid.column_count; i++)
        hs_json_write_string(w, NULL, grid.columns[i].key);
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "rows", '[', true);
    for (size_t row = 0; row < grid.row_count; row++) {
        hs_json_write_open(w, NULL, '[', true);
        for (size_t i = 0; i < grid.column_count; i++) {
            hs_cell cell = hs_grid_cell(&grid, row, i);
            if (hs_cell_is_text(grid.columns[i].type))
                hs_html_write_name(w, NULL, cell.text);
            else if (grid.columns[i].type == HS_CELL_TIME)
                hs_json_write_microseconds(w, NULL, cell.number);
            else if (grid.columns[i].type == HS_CELL_SHARE)
                hs_json_write_real(w, NULL, hs_cell_fraction(cell));
            else
                hs_json_write_integer(w, NULL, cell.number);
        }
        hs_json_write_close(w, ']');
    }
    end_table(w);
}

/* The text of the kernel table's "Kind" column. web/views/kernels.js and ranks.js match on these texts. */
static const char *gpu_event_kind(const hs_analysis *a, hs_row row) {
    const hs_gpu_events *work = &a->profile->gpu_events;
    if (work->kind[row] != HS_GPU_EVENT_KERNEL)
        return work->kind[row] == HS_GPU_EVENT_COPY ? "copy" : "memset";
    if (a->op_classes[work->name[row]] & HS_IS_COLLECTIVE)
        return "communication";
    if (!hs_gpu_event_is(a, row, HS_KERNEL_MATMUL))
        return "";
    if (hs_gpu_event_is(a, row, HS_KERNEL_TENSOR_CORES))
        return "tensor cores";
    return hs_gpu_event_is(a, row, HS_KERNEL_FLOAT32 | HS_KERNEL_FLOAT64) ? "no tensor cores" : "";
}

/* Writes a grid or block size as "64×2×1", or "" if the trace did not give it. */
static void write_dim3(hs_json_writer *w, const uint32_t dims[3]) {
    char text[48];
    (void)snprintf(text, sizeof text, "%u×%u×%u", dims[0], dims[1], dims[2]);
    hs_json_write_string(w, NULL, dims[0] ? text : "");
}

void hs_html_write_kernels(hs_json_writer *w, const hs_analysis *a, const hs_kernels *kernels,
                           size_t max_items) {
    static const char *const keys[] = {"name",     "op",      "sort",     "calls",         "total_us",
                                       "least_us", "most_us", "rated_us", "blocks_per_sm", "occupancy",
                                       "filled",   "grid",    "block",    "registers",     "shared_bytes"};
    begin_table(w, "kernels", kernels->len, max_items);
    begin_rows(w, keys, HS_COUNT(keys));
    for (size_t i = 0; i < kernels->len && i < max_items; i++) {
        const hs_kernel *k = &kernels->at[i];
        hs_json_write_open(w, NULL, '[', true);
        hs_html_write_name(w, NULL, hs_name(a->profile, a->profile->gpu_events.name[k->first]));
        hs_html_write_name(w, NULL, hs_name(a->profile, k->op));
        hs_json_write_string(w, NULL, gpu_event_kind(a, k->first));
        hs_json_write_integer(w, NULL, k->calls);
        hs_json_write_microseconds(w, NULL, k->total_ns);
        hs_json_write_microseconds(w, NULL, k->min_ns);
        hs_json_write_microseconds(w, NULL, k->max_ns);
        hs_json_write_microseconds(w, NULL, k->rated_ns);
        hs_json_write_real(w, NULL, k->rated_ns ? k->blocks_per_sm : NAN);
        hs_json_write_real(w, NULL, k->rated_ns ? k->occupancy : NAN);
        hs_json_write_real(w, NULL, k->rated_ns ? k->filled : NAN);
        const hs_launch_config *config =
            &a->profile->launch_configs.at[a->profile->gpu_events.launch_config[k->first]];
        write_dim3(w, config->grid);
        write_dim3(w, config->block);
        hs_json_write_integer(w, NULL, config->registers);
        hs_json_write_integer(w, NULL, config->shared_bytes);
        hs_json_write_close(w, ']');
    }
    end_table(w);
}

void hs_html_write_allocations(hs_json_writer *w, const hs_analysis *a, const hs_allocation_list *allocations,
                               size_t max_items) {
    static const char *const keys[] = {"name", "device", "file", "line", "bytes", "at_us", "lived_us"};
    const hs_profile *p = a->profile;
    begin_table(w, "blocks", allocations->count, max_items);
    begin_rows(w, keys, HS_COUNT(keys));
    for (size_t i = 0; i < allocations->largest.len && i < max_items; i++) {
        const hs_lifetime *allocation = &allocations->largest.at[i];
        hs_scope_id line = hs_scope_nearest(p, hs_allocation_scope(a, allocation->row), HS_SCOPE_LINE);
        hs_json_write_open(w, NULL, '[', true);
        hs_html_write_name(w, NULL, hs_name(p, hs_allocating_op(a, allocation->row)));
        hs_json_write_integer(w, NULL, p->allocations.device[allocation->row]);
        hs_html_write_name(w, NULL, line == HS_NONE ? "" : hs_name(p, p->scopes.at[line].file));
        hs_json_write_integer(w, NULL, line == HS_NONE ? 0 : p->scopes.at[line].line);
        hs_json_write_integer(w, NULL, allocation->bytes);
        hs_json_write_microseconds(w, NULL,
                                   p->allocations.time_ns[allocation->row] - p->allocations.time_ns[0]);
        hs_json_write_microseconds(w, NULL, allocation->lived_ns);
        hs_json_write_close(w, ']');
    }
    end_table(w);
}

void hs_html_write_op_allocations(hs_json_writer *w, const hs_profile *p,
                                  const hs_allocation_list *allocations, size_t max_items) {
    static const char *const keys[] = {"name",          "device",         "blocks",       "bytes",
                                       "largest_bytes", "unfreed_blocks", "unfreed_bytes"};
    begin_table(w, "makers", allocations->by_op.len, max_items);
    begin_rows(w, keys, HS_COUNT(keys));
    for (size_t i = 0; i < allocations->by_op.len && i < max_items; i++) {
        const hs_op_allocations *m = &allocations->by_op.at[i];
        const int64_t numbers[] = {m->device,        m->blocks,         m->bytes,
                                   m->largest_bytes, m->unfreed_blocks, m->unfreed_bytes};
        hs_json_write_open(w, NULL, '[', true);
        hs_html_write_name(w, NULL, hs_name(p, m->op));
        for (size_t column = 0; column < HS_COUNT(numbers); column++)
            hs_json_write_integer(w, NULL, numbers[column]);
        hs_json_write_close(w, ']');
    }
    end_table(w);
}

static bool contains_any_line(const hs_profile *p, const hs_source_note *listing, const hs_table *lines,
                              size_t max_lines) {
    for (size_t i = 0; i < lines->rows.len && i < max_lines; i++) {
        hs_row_key key = lines->rows.at[i].key;
        if (key.line >= listing->first && key.line <= listing->last &&
            !strcmp(key.file, hs_name(p, listing->file)))
            return true;
    }
    return false;
}

void hs_html_write_listings(hs_json_writer *w, const hs_profile *p, const hs_table *lines, size_t max_lines) {
    hs_json_write_open(w, "listings", '[', true);
    for (const hs_source_note *note = p->source_notes.at; note != hs_vec_end(&p->source_notes); note++) {
        if (note->kind != HS_SOURCE_LISTING || !contains_any_line(p, note, lines, max_lines))
            continue;
        hs_json_write_open(w, NULL, '{', true);
        hs_html_write_name(w, "file", hs_name(p, note->file));
        hs_json_write_integer(w, "line", note->first);
        hs_json_write_string(w, "text", hs_name(p, note->text));
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}
