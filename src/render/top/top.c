/* Builds the table of `hotstep top`, and renders it as text, JSON or CSV. */
#include "render/top/top.h"

#include "base/suggest.h"
#include "base/units.h"
#include "diagnose/report.h"
#include "format/grid_text.h"
#include "render/top/table_grid.h"

hs_status hs_top_start(hs_top *top, const char *by, const char *sort, size_t limit, hs_error *err) {
    size_t index;
    HS_TRY(hs_choose("grouping", by, hs_by_names, HS_BY_COUNT, &index, err));
    *top = (hs_top){.table = {.by = (hs_by)index}, .limit = limit};
    const char *keys[HS_MAX_COLUMNS];
    size_t count = 0;
    hs_grid grid = hs_table_grid(&top->table, 0);
    for (size_t i = 0; i < grid.column_count; i++)
        if (!hs_cell_is_text(grid.columns[i].type))
            keys[count++] = grid.columns[i].key;
    if (sort) {
        HS_TRY(hs_choose("sort key", sort, keys, count, &index, err));
        top->sort = keys[index];
    }
    return HS_OK;
}

static bool add_warning(void *context, const char *text) {
    hs_top *top = context;
    return hs_intern(&top->warnings, hs_slice_of(text)) != HS_NONE;
}

static bool add_analysis(hs_top *top, const hs_analysis *a) {
    top->recorded |= a->profile->recorded;
    top->has_samples |= a->profile->stacks.samples.len > 0;
    top->has_windows |= a->profile->windows.len > 0;
    return hs_table_add(&top->table, a) && hs_each_warning(a->profile, add_warning, top);
}

static bool add_rank(void *context, hs_analysis *a, const hs_source *source) {
    (void)source;
    return add_analysis(context, a);
}

static const char *why_empty(const hs_top *top) {
    if (top->table.by == HS_BY_KERNEL)
        return "there are no GPU kernels in this profile";
    if (top->has_samples && top->table.by == HS_BY_LINE)
        return "none of your own lines ran: all of this job is in installed packages; --by function or --by "
               "module "
               "shows where, and `hotstep run --include PACKAGE` gives a package's lines";
    if (top->has_windows && top->table.by == HS_BY_MODULE)
        return "no nn.Module was called in the profiled steps, or only inside compiled code";
    if (top->recorded)
        return "there is nothing to list, since no window saw any: the run had --no-window, or was too short "
               "(try --window 0:1)";
    if (top->table.by > HS_BY_KERNEL)
        return "this trace has no Python frames; record with `hotstep run`, or give torch.profiler "
               "with_stack=True";
    return "this trace holds no operators";
}

/* Sorts the table, and adds any warning about the table as a whole. */
static hs_status finish(hs_top *top, hs_error *err) {
    if (!top->table.as_torch)
        hs_table_sort(&top->table, top->sort);
    bool ok = top->table.rows.len || add_warning(top, why_empty(top));
    if (ok && top->table.rows.len && top->table.by == HS_BY_LINE && !top->recorded)
        ok = add_warning(
            top, "a trace mostly gives each function's first line, not the one that ran; `hotstep run` "
                 "gives every line");
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_status hs_top_read(hs_top *top, const hs_input *input, hs_progress progress, hs_error *err) {
    top->recorded = input->is_run;
    HS_TRY(hs_each_rank(input,
                        &(hs_rank_visitor){top, hs_table_stage(top->table.by, input->is_run), add_rank,
                                           add_warning, progress},
                        err));
    return finish(top, err);
}

hs_status hs_top_from_analysis(hs_top *top, const hs_analysis *a, hs_error *err) {
    return add_analysis(top, a) ? finish(top, err) : hs_fail_memory(err);
}

static void render_json(const hs_top *top, const hs_grid *grid, hs_text *out) {
    hs_json_writer w = {.out = out};
    hs_json_write_open(&w, NULL, '{', false);
    hs_json_write_integer(&w, "schema", HS_JSON_SCHEMA);
    hs_json_write_string(&w, "by", hs_by_names[top->table.by]);
    hs_json_write_bool(&w, "has_device_time", top->table.has_device);
    hs_json_write_bool(&w, "has_memory", top->table.has_memory);
    hs_grid_write_json(&w, "rows", grid);
    hs_json_write_open(&w, "warnings", '[', false);
    for (hs_str id = 1; id < hs_strings_count(&top->warnings); id++)
        hs_json_write_string(&w, NULL, hs_string(&top->warnings, id));
    hs_json_write_close(&w, ']');
    hs_json_write_close(&w, '}');
}

static void render_text(const hs_top *top, hs_grid *grid, const hs_terminal *t) {
    if (top->sort) {
        /* Show the sort column even if it is normally hidden. */
        for (size_t i = 0; i < grid->column_count; i++)
            if (!grid->columns[i].heading && strcmp(grid->columns[i].key, top->sort) == 0)
                grid->columns[i].heading = grid->columns[i].key;
        grid->sorted_by = top->sort;
    }
    size_t dropped_columns = hs_grid_put(t, grid, 0);
    if (dropped_columns)
        hs_text_add(t->out, "(a wider terminal shows more columns)\n");
    if (grid->row_count < top->table.rows.len)
        hs_text_printf(t->out, "(%zu of %s rows; --limit 0 shows all)\n", grid->row_count,
                       hs_number((int64_t)top->table.rows.len).text);
}

void hs_top_render(const hs_top *top, hs_format format, const hs_terminal *t) {
    hs_grid grid =
        (format == HS_FORMAT_TEXT ? hs_table_terminal_grid : hs_table_grid)(&top->table, top->limit);
    if (format == HS_FORMAT_JSON)
        render_json(top, &grid, t->out);
    else if (format == HS_FORMAT_CSV)
        hs_grid_format_csv(t->out, &grid);
    else if (grid.row_count)
        render_text(top, &grid, t);
}

void hs_top_free(hs_top *top) {
    hs_table_free(&top->table);
    hs_strings_free(&top->warnings);
}
