/* The report's sections from the cost table: what the run went on, and its costliest lines and functions. */
#include "base/units.h"
#include "format/grid_text.h"
#include "render/report/report.h"
#include "render/top/table_grid.h"

enum { MAX_ROWS = 5, MAX_STARTUP_ROWS = 2 };
#define MIN_SHOWN_SHARE 0.01

static void write_cost(hs_json_writer *w, const hs_cost_totals *totals, hs_activity activity, int64_t ns) {
    hs_json_write_string(w, "activity", hs_activity_key(totals, activity));
    hs_json_write_microseconds(w, "us", ns);
    hs_json_write_real(w, "share", hs_share(ns, totals->total_ns));
}

static void write_work(hs_json_writer *w, const int64_t work_ns[HS_WORKS]) {
    hs_json_write_open(w, "work_us", '{', true);
    for (int work = 0; work < HS_WORKS; work++)
        hs_json_write_microseconds(w, hs_work_keys[work], work_ns[work]);
    hs_json_write_close(w, '}');
}

static void write_library(hs_json_writer *w, const char *key, const hs_cost_totals *totals,
                          const hs_library_hotspot *functions, size_t max_len) {
    hs_json_write_open(w, key, '[', false);
    for (size_t i = 0; i < max_len && functions[i].name; i++) {
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "file", functions[i].file);
        hs_json_write_integer(w, "line", functions[i].line);
        hs_json_write_string(w, "function", functions[i].function);
        write_cost(w, totals, functions[i].activity, functions[i].ns);
        hs_json_write_microseconds(w, "total_us", functions[i].total_ns);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

void hs_report_write_costs(hs_json_writer *w, const hs_rank_summary *rank) {
    static const char *const keys[HS_ACTIVITIES] = {"startup_us",  "compilation_us", "rollout_us",
                                                    "training_us", "validation_us",  "checkpoints_us",
                                                    "hotstep_us",  "other_us"};
    const hs_cost_totals *totals = &rank->totals;
    if (hs_json_write_open_if(w, "run", rank->has_life)) {
        hs_json_write_microseconds(w, "total_us", totals->total_ns);
        for (hs_activity activity = 0; activity < HS_ACTIVITIES; activity++) {
            bool is_known = activity != HS_ACTIVITY_STARTUP || rank->has_start;
            hs_json_write_microseconds(w, keys[activity],
                                       is_known ? totals->activity_ns[activity] : HS_UNKNOWN);
        }
        hs_json_write_close(w, '}');
    }
    write_work(w, totals->work_ns);
    hs_json_write_open(w, "hotspots", '[', false);
    for (const hs_hotspot *line = rank->hotspots.lines.at; line != hs_vec_end(&rank->hotspots.lines);
         line++) {
        hs_json_write_open(w, NULL, '{', false);
        hs_report_write_location(w, line->at);
        hs_json_write_string(w, "function", line->function);
        write_cost(w, totals, line->activity, line->ns);
        write_work(w, line->work_ns);
        write_library(w, "library", totals, line->library, HS_COUNT(line->library));
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    write_library(w, "library_hotspots", totals, rank->hotspots.library.at, rank->hotspots.library.len);
    hs_json_write_open(w, "module_hotspots", '[', false);
    for (size_t i = 0; i < HS_COUNT(rank->hotspots.modules) && rank->hotspots.modules[i].type; i++) {
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "type", rank->hotspots.modules[i].type);
        hs_json_write_microseconds(w, "us", rank->hotspots.modules[i].ns);
        hs_json_write_real(w, "share", hs_share(rank->hotspots.modules[i].ns, totals->total_ns));
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

/* Prints a row, and empties `name`. */
static void put_row(const hs_terminal *t, const hs_cost_totals *totals, int64_t ns, hs_activity activity,
                    hs_text *name) {
    enum { NAME_COLUMN = 30 };
    hs_text_printf(t->out, "  %4s %8s  %-11s  ", hs_percent(hs_share(ns, totals->total_ns)).text,
                   hs_duration(ns).text, hs_activity_label(totals, activity));
    hs_put_safe(t, hs_text_string(name), t->width ? (int)hs_max(10, t->width - NAME_COLUMN) : 120);
    hs_text_add(t->out, "\n");
    t->out->failed |= name->failed;
    hs_text_clear(name);
}

static bool is_shown(const hs_cost_totals *totals, int64_t ns) {
    return hs_share(ns, totals->total_ns) >= MIN_SHOWN_SHARE;
}

/* In a short run, imports would fill the list. `rows` counts the rows of start-up, and the others. */
static bool takes_row(const hs_rank_summary *rank, hs_activity activity, int64_t ns, int rows[2]) {
    bool is_startup = activity == HS_ACTIVITY_STARTUP && rank->series[HS_SERIES_MAIN].count;
    if (rows[is_startup] == (is_startup ? MAX_STARTUP_ROWS : MAX_ROWS) || !is_shown(&rank->totals, ns))
        return false;
    rows[is_startup]++;
    return true;
}

/* Returns whether library functions other than imports take much of the run. */
static bool put_lines(const hs_terminal *t, const hs_rank_summary *rank, hs_text *name) {
    const hs_cost_totals *totals = &rank->totals;
    int rows[2] = {0};
    int64_t library_ns = 0;
    for (const hs_hotspot *line = rank->hotspots.lines.at; line != hs_vec_end(&rank->hotspots.lines);
         line++) {
        if (!takes_row(rank, line->activity, line->ns, rows))
            continue;
        const char *source = line->at.source + strspn(line->at.source, " \t");
        hs_text_printf(name, "%s:%u  %s", line->at.file, line->at.line, source);
        put_row(t, totals, line->ns, line->activity, name);
        bool is_import = hs_starts_with(source, "import ") || hs_starts_with(source, "from ");
        size_t max_functions = is_import                               ? 0
                               : line->activity == HS_ACTIVITY_STARTUP ? 1
                                                                       : HS_COUNT(line->library);
        for (size_t i = 0; i < max_functions && is_shown(totals, line->library[i].ns); i++) {
            hs_text_printf(name, "  of that, %s", line->library[i].name);
            put_row(t, totals, line->library[i].ns, line->library[i].activity, name);
            library_ns += line->library[i].activity == HS_ACTIVITY_STARTUP ? 0 : line->library[i].ns;
        }
    }
    return library_ns * 5 >= totals->total_ns - totals->activity_ns[HS_ACTIVITY_STARTUP];
}

static void put_hotspots(const hs_terminal *t, const hs_rank_summary *rank) {
    const hs_hotspots *all = &rank->hotspots;
    hs_text text = {0};
    bool is_in_library = !all->lines.len || put_lines(t, rank, &text);
    int64_t after_startup_ns = rank->totals.total_ns - rank->totals.activity_ns[HS_ACTIVITY_STARTUP];
    is_in_library &= all->modules->ns * 20 >= after_startup_ns;
    int rows[2] = {0};
    for (size_t i = 0; !all->lines.len && i < all->library.len; i++) {
        if (!takes_row(rank, all->library.at[i].activity, all->library.at[i].ns, rows))
            continue;
        hs_text_add(&text, all->library.at[i].name);
        put_row(t, &rank->totals, all->library.at[i].ns, all->library.at[i].activity, &text);
    }
    for (size_t i = 0;
         is_in_library && i < HS_COUNT(all->modules) && is_shown(&rank->totals, all->modules[i].ns); i++)
        hs_text_printf(&text, "%s%s %s", i ? ", " : "By module, with backward: ", all->modules[i].type,
                       hs_percent(hs_share(all->modules[i].ns, rank->totals.total_ns)).text);
    if (text.len) {
        hs_text_add(t->out, "  ");
        hs_put_wrapped(t, text.at, 2, 2);
    }
    t->out->failed |= text.failed;
    hs_text_free(&text);
}

/* Prints the first rows of `hotstep top`, with only the share, the calls and the self time. */
static void put_table(const hs_terminal *t, hs_table *costs) {
    hs_table_sort(costs, NULL);
    hs_grid grid = hs_table_terminal_grid(costs, MAX_ROWS);
    int self_time = costs->by == HS_BY_KERNEL ? HS_SELF_DEVICE_NS : HS_SELF_CPU_NS;
    for (size_t i = 1; i < grid.column_count; i++) {
        hs_grid_column *column = &grid.columns[i];
        if (!hs_cell_is_text(column->type) && column->id != HS_CALLS && column->id != self_time)
            column->heading = NULL;
    }
    hs_grid_put(t, &grid, 2);
}

void hs_report_put_costs(const hs_terminal *t, hs_report *report) {
    const hs_rank_summary *rank = report->ranks.at;
    for (size_t i = 0; i < report->ranks.len; i++)
        if (!report->ranks.at[i].order)
            rank = &report->ranks.at[i];
    bool has_hotspots = rank->has_life && (rank->hotspots.lines.len || rank->hotspots.library.len);
    if (!has_hotspots && !report->costs.rows.len)
        return;
    hs_by by = !has_hotspots ? report->costs.by : rank->hotspots.lines.len ? HS_BY_LINE : HS_BY_FUNCTION;
    hs_text_add(t->out, "Where the time goes");
    if (report->ranks.len > 1)
        hs_text_printf(t->out, " on rank %s", hs_number(rank->rank).text);
    hs_text_printf(t->out, " (more with `hotstep top --by %s`):\n", hs_by_names[by]);
    if (has_hotspots)
        put_hotspots(t, rank);
    else
        put_table(t, &report->costs);
    hs_text_add(t->out, "\n");
}
