/* The data of a report's page: a summary of every rank, and the details of a few. */
#include "render/html/page.h"

#include "render/html/parts.h"
#include "render/report/report.h"
#include "render/top/table_grid.h"

enum { MAX_RANKS = 1024, MAX_DETAILED_RANKS = 8, MAX_MACHINES = 8, MAX_SETTINGS = 200 };
/* The detailed ranks share this size equally. */
enum { MAX_DETAIL_BYTES = 5 << 20 };
/* An item is a flame graph's node or a timeline's bar. A table's row counts as several. */
enum { MAX_ITEMS = 24000, MIN_ITEMS = 100, ITEMS_PER_ROW = 12 };

/* One rank's aggregates. They are computed once, but may be written several times to find a size
 * that fits. */
typedef struct {
    const hs_analysis *a;
    hs_flame flame, modules;
    hs_table ops, shapes, lines;
    hs_kernels kernels;
    hs_allocation_list allocations;
    const hs_findings *findings;
    int64_t rank;
} rank_details;

static bool compute_details(rank_details *d) {
    d->ops.by = HS_BY_OP;
    d->shapes.by = HS_BY_SHAPE;
    d->lines.by = HS_BY_LINE;
    bool ok = hs_flame_add(&d->flame, d->a, HS_UNKNOWN) && hs_flame_finish(&d->flame) &&
              hs_flame_modules(&d->flame, &d->modules) && hs_table_add(&d->ops, d->a) &&
              (d->a->profile->op_args.len <= 1 || hs_table_add(&d->shapes, d->a)) &&
              hs_table_add(&d->lines, d->a) && hs_kernel_table_fill(d->a, &d->kernels) &&
              hs_allocation_list_fill(d->a, MAX_ITEMS / ITEMS_PER_ROW, &d->allocations);
    hs_table_sort(&d->ops, NULL);
    hs_table_sort(&d->shapes, NULL);
    hs_table_sort(&d->lines, "total_run_us");
    return ok;
}

static void free_details(rank_details *d) {
    hs_flame_free(&d->flame);
    hs_flame_free(&d->modules);
    hs_table_free(&d->ops);
    hs_table_free(&d->shapes);
    hs_table_free(&d->lines);
    hs_vec_free(&d->kernels);
    hs_allocation_list_free(&d->allocations);
}

/* `index` is the rank's position in the summary's "ranks". */
static void write_details(hs_json_writer *w, const rank_details *d, size_t index, size_t max_items) {
    size_t max_rows = max_items / ITEMS_PER_ROW;
    hs_json_write_open(w, NULL, '{', true);
    hs_json_write_integer(w, "index", (int64_t)index);
    hs_html_write_step_chart(w, "steps", &d->a->steps, HS_SERIES_MAIN);
    hs_html_write_step_chart(w, "evaluation", &d->a->steps, HS_SERIES_EVALUATION);
    hs_html_write_flame(w, "flame", &d->flame, max_items);
    hs_html_write_flame(w, "modules", &d->modules, max_items / 4);
    hs_html_write_timeline(w, d->a, d->findings, d->rank, max_items);
    hs_html_write_table(w, "lines", &d->lines, max_rows);
    hs_html_write_listings(w, d->a->profile, &d->lines, max_rows);
    hs_html_write_table(w, "ops", &d->ops, max_rows);
    hs_html_write_table(w, "shapes", &d->shapes, max_rows);
    hs_html_write_kernels(w, d->a, &d->kernels, max_rows);
    hs_html_write_allocations(w, d->a, &d->allocations, max_rows);
    hs_html_write_op_allocations(w, d->a->profile, &d->allocations, max_rows);
    hs_html_write_memory_charts(w, d->a);
    hs_html_write_gradient_chart(w, d->a);
    hs_json_write_close(w, '}');
}

/* The size of `json` once hs_html_embed_data has escaped it. */
static size_t escaped_size(const hs_text *json) {
    size_t size = json->len;
    for (size_t i = 0; i < json->len; i++)
        size += json->at[i] == '<' ? strlen("u003c") : 0;
    return size;
}

/* Halves the number of items until the details fit in `max_bytes`, or MIN_ITEMS is reached. */
static void write_details_within(hs_json_writer *w, const rank_details *d, size_t index, size_t max_bytes) {
    hs_text json = {0};
    for (size_t max_items = MAX_ITEMS; max_items >= MIN_ITEMS; max_items /= 2) {
        hs_text_clear(&json);
        write_details(&(hs_json_writer){.out = &json}, d, index, max_items);
        if (json.failed || escaped_size(&json) <= max_bytes)
            break;
    }
    hs_json_write_raw(w, NULL, hs_text_string(&json));
    w->out->failed |= json.failed;
    hs_text_free(&json);
}

static hs_status add_details(hs_json_writer *w, const hs_loaded_job *job, const hs_rank_summary *rank,
                             size_t index, size_t max_bytes, hs_error *err) {
    hs_analysis scratch = {0};
    rank_details d = {.findings = &job->report.findings, .rank = rank->rank};
    hs_status status = hs_loaded_job_rank(job, rank, HS_STAGE_ALL, &scratch, &d.a, err);
    if (status == HS_OK && !compute_details(&d))
        status = hs_fail_memory(err);
    if (status == HS_OK)
        write_details_within(w, &d, index, max_bytes);
    free_details(&d);
    hs_analysis_free(&scratch);
    return status;
}

/* The ranks that get details, as indexes into the report's ranks. */
typedef struct {
    size_t ranks[MAX_DETAILED_RANKS], len;
} rank_set;

static bool contains(const rank_set *set, size_t rank) {
    for (size_t i = 0; i < set->len; i++)
        if (set->ranks[i] == rank)
            return true;
    return false;
}

/* Does nothing if the set is full or has the rank already. */
static void add_rank(rank_set *set, size_t rank) {
    if (set->len < MAX_DETAILED_RANKS && !contains(set, rank))
        set->ranks[set->len++] = rank;
}

static bool has_finding(const hs_report *report, int64_t rank) {
    for (size_t i = 0; i < report->findings.len; i++)
        if (report->findings.at[i].rank == rank)
            return true;
    return false;
}

/* In order of priority: the first rank, the rank that causes the most waiting, the ranks that findings name,
 * and then the lowest of the rest. */
static rank_set choose_ranks(const hs_report *report) {
    rank_set set = {0};
    const hs_rank_summary *ranks = report->ranks.at;
    size_t len = report->ranks.len, straggler = 0;
    if (!len)
        return set;
    for (size_t i = 0; i < len; i++)
        if (ranks[i].wait.caused_ns > ranks[straggler].wait.caused_ns)
            straggler = i;
    add_rank(&set, 0);
    add_rank(&set, straggler);
    for (size_t i = 0; i < len; i++)
        if (has_finding(report, ranks[i].rank))
            add_rank(&set, i);
    for (size_t i = 0; i < len; i++)
        add_rank(&set, i);
    return set;
}

static bool is_in_summary(const rank_set *detailed, size_t rank) {
    return rank < MAX_RANKS || contains(detailed, rank);
}

/* Returns a shallow copy of `rank`, with the lists that the page does not show made empty. */
static hs_rank_summary trim_rank(hs_rank_summary rank, bool is_detailed) {
    rank.health.layers.len = 0;
    if (is_detailed) {
        rank.settings.len = (size_t)hs_min((int64_t)rank.settings.len, MAX_SETTINGS);
        return rank;
    }
    rank.settings.len = 0;
    memset(rank.health.losses, 0, sizeof rank.health.losses);
    rank.hotspots = (hs_hotspots){0};
    rank.health.gradient_norm.len = 0;
    rank.memories.len = 0;
    rank.models.len = 0;
    return rank;
}

/* Writes the JSON report of a shallow copy of `whole` whose ranks are trimmed. */
static void write_summary(hs_json_writer *w, const hs_report *whole, const rank_set *detailed) {
    hs_report report = *whole;
    hs_text json = {0};
    report.ranks.at = hs_new(hs_rank_summary, MAX_RANKS + MAX_DETAILED_RANKS);
    report.ranks.len = 0;
    for (size_t i = 0; report.ranks.at && i < whole->ranks.len; i++)
        if (is_in_summary(detailed, i))
            report.ranks.at[report.ranks.len++] = trim_rank(whole->ranks.at[i], contains(detailed, i));
    hs_report_json(&report, &json);
    hs_json_write_raw(w, "report", hs_text_string(&json));
    hs_json_write_integer(w, "omitted_ranks", (int64_t)(whole->ranks.len - report.ranks.len));
    hs_json_write_integer(w, "ignored", report.suppressed);
    w->out->failed |= json.failed || !report.ranks.at;
    hs_text_free(&json);
    free(report.ranks.at);
}

/* The title is the name of the run folder or of the only trace. For several traces, it is the name of the
 * folder that holds the first. */
static void write_title(hs_json_writer *w, const hs_input *input) {
    hs_text path = {0}, name = {0};
    hs_text_add(&path, input->sources.len ? input->sources.at->path : "");
    char *slash = path.at ? strrchr(path.at, '/') : NULL;
    if (slash && (input->is_run || input->sources.len > 1))
        *slash = '\0';
    hs_text_append(&name, hs_basename(hs_text_string(&path)));
    hs_html_write_name(w, "title", hs_text_string(&name));
    w->out->failed |= path.failed || name.failed;
    hs_text_free(&path);
    hs_text_free(&name);
}

static hs_status write_page(hs_json_writer *w, const hs_loaded_job *job, hs_error *err) {
    const hs_report *report = &job->report;
    rank_set detailed = choose_ranks(report);
    hs_text outcome = {0};
    hs_json_write_open(w, NULL, '{', true);
    hs_json_write_string(w, "version", HS_VERSION);
    write_title(w, &job->input);
    hs_format_job_outcome(&outcome, report);
    hs_json_write_string(w, "ending", hs_text_string(&outcome));
    w->out->failed |= outcome.failed;
    hs_text_free(&outcome);
    write_summary(w, report, &detailed);
    hs_json_write_open(w, "gauges", '[', true);
    for (size_t i = 0; i < report->launcher_logs->len && i < MAX_MACHINES; i++)
        hs_html_write_gauges(w, &report->launcher_logs->at[i]);
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "details", '[', true);
    size_t bytes_per_rank = detailed.len ? MAX_DETAIL_BYTES / detailed.len : 0;
    size_t summary_index = 0;
    for (size_t i = 0; i < report->ranks.len; i++) {
        if (contains(&detailed, i))
            HS_TRY(add_details(w, job, &report->ranks.at[i], summary_index, bytes_per_rank, err));
        if (is_in_summary(&detailed, i))
            summary_index++;
    }
    hs_json_write_close(w, ']');
    hs_json_write_close(w, '}');
    return HS_OK;
}

hs_status hs_report_page(const hs_loaded_job *job, hs_text *out, hs_error *err) {
    hs_text json = {0};
    hs_status status = write_page(&(hs_json_writer){.out = &json}, job, err);
    hs_html_embed_data(&json, out);
    return status == HS_OK && out->failed ? hs_fail_memory(err) : status;
}
