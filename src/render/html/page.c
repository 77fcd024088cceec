/* The page of a report. Every rank is in its summary, and a few have their details too. */
#include "render/html/page.h"

#include "render/html/parts.h"
#include "render/report/report.h"

enum { MOST_RANKS = 1024, MOST_DETAILED = 8, MOST_NODES = 8, MOST_SETTINGS = 200 };
/* All ranks' details share these. The second counts a flame graph's nodes, or a timeline's bars. */
enum { DETAIL_BYTES = 5 << 20, MOST_ROOM = 24000, LEAST_ROOM = 100, ROOM_OF_ROW = 12 };

/* What takes time to work out, and is then written with as much room as fits. */
typedef struct {
    const hs_analysis *a;
    hs_flame flame, modules;
    hs_table ops, shapes, lines;
    hs_kernels kernels;
    hs_blocks blocks;
    const hs_findings *findings;
    int64_t rank;
} details;

static bool gather(details *d) {
    d->ops.by = HS_BY_OP;
    d->shapes.by = HS_BY_SHAPE;
    d->lines.by = HS_BY_LINE;
    bool ok = hs_flame_add(&d->flame, d->a, HS_UNKNOWN) && hs_flame_finish(&d->flame) &&
              hs_flame_modules(&d->flame, &d->modules) && hs_table_add(&d->ops, d->a) &&
              (d->a->profile->details.len <= 1 || hs_table_add(&d->shapes, d->a)) &&
              hs_table_add(&d->lines, d->a) && hs_kernels_tally(d->a, &d->kernels) &&
              hs_blocks_tally(d->a, MOST_ROOM / ROOM_OF_ROW, &d->blocks);
    hs_table_sort(&d->ops, NULL);
    hs_table_sort(&d->shapes, NULL);
    hs_table_sort(&d->lines, "cpu_us");
    return ok;
}

static void write_details(hs_writer *w, const details *d, size_t index, size_t room) {
    hs_write_open(w, NULL, '{', true);
    hs_write_integer(w, "index", (int64_t)index);
    hs_html_write_step_chart(w, "steps", &d->a->steps, HS_SERIES_MAIN);
    hs_html_write_step_chart(w, "evaluation", &d->a->steps, HS_SERIES_EVALUATION);
    hs_html_write_flame(w, "flame", &d->flame, room);
    hs_html_write_flame(w, "modules", &d->modules, room / 4);
    hs_html_write_timeline(w, d->a, d->findings, d->rank, room);
    hs_html_write_table(w, "lines", &d->lines, room / ROOM_OF_ROW);
    hs_html_write_listings(w, d->a->profile, &d->lines, room / ROOM_OF_ROW);
    hs_html_write_table(w, "ops", &d->ops, room / ROOM_OF_ROW);
    hs_html_write_table(w, "shapes", &d->shapes, room / ROOM_OF_ROW);
    hs_html_write_kernels(w, d->a, &d->kernels, room / ROOM_OF_ROW);
    hs_html_write_allocations(w, d->a, &d->blocks, room / ROOM_OF_ROW);
    hs_html_write_op_allocations(w, d->a->profile, &d->blocks, room / ROOM_OF_ROW);
    hs_html_write_memory_charts(w, d->a);
    hs_html_write_gradient_chart(w, d->a);
    hs_write_close(w, '}');
}

/* As the page will hold it. */
static size_t escaped_size(const hs_text *json) {
    size_t size = json->len;
    for (size_t i = 0; i < json->len; i++)
        size += json->at[i] == '<' ? strlen("u003c") : 0;
    return size;
}

static hs_status add_details(hs_writer *w, const hs_results *results, const hs_rank_summary *rank,
                             size_t index, size_t among, hs_error *err) {
    hs_analysis spare = {0};
    details d = {.findings = &results->report.findings, .rank = rank->rank};
    hs_text json = {0};
    hs_status status = hs_results_rank(results, rank, HS_STAGE_ALL, &spare, &d.a, err);
    if (status == HS_OK && !gather(&d))
        status = hs_fail_memory(err);
    for (size_t room = MOST_ROOM;
         status == HS_OK && (!json.len || escaped_size(&json) > DETAIL_BYTES / among) && room >= LEAST_ROOM &&
         !json.failed;
         room /= 2) {
        hs_text_clear(&json);
        write_details(&(hs_writer){.out = &json}, &d, index, room);
    }
    hs_write_raw(w, NULL, hs_text_string(&json));
    w->out->failed |= json.failed;
    hs_text_free(&json);
    hs_flame_free(&d.flame);
    hs_flame_free(&d.modules);
    hs_table_free(&d.ops);
    hs_table_free(&d.shapes);
    hs_table_free(&d.lines);
    hs_vec_free(&d.kernels);
    hs_blocks_free(&d.blocks);
    hs_analysis_free(&spare);
    return status;
}

/* The ranks that get their details, by their places in the report. */
typedef struct {
    size_t ranks[MOST_DETAILED], len;
} chosen;

static bool is_among(const chosen *c, size_t rank) {
    for (size_t i = 0; i < c->len; i++)
        if (c->ranks[i] == rank)
            return true;
    return false;
}

/* The first, the one that holds the others up, those that findings name, and then the next ones. */
static chosen choose_ranks(const hs_report *report) {
    chosen c = {0};
    const hs_rank_summary *ranks = report->ranks.at;
    size_t len = report->ranks.len, slowest = 0;
    for (size_t i = 0; i < len; i++)
        slowest = ranks[i].wait.caused_ns > ranks[slowest].wait.caused_ns ? i : slowest;
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < len && c.len < MOST_DETAILED; i++) {
            bool is_due = round == 2 || !i || i == slowest;
            for (size_t f = 0; round == 1 && f < report->findings.len; f++)
                is_due |= report->findings.at[f].rank == ranks[i].rank;
            if (is_due && !is_among(&c, i))
                c.ranks[c.len++] = i;
        }
    }
    return c;
}

/* The report's own JSON, without what the page does not show. */
static void write_summary(hs_writer *w, const hs_report *whole, const chosen *detailed) {
    hs_report report = *whole;
    hs_text json = {0};
    report.ranks.at = hs_new(hs_rank_summary, MOST_RANKS + MOST_DETAILED);
    report.ranks.len = 0;
    for (size_t i = 0; report.ranks.at && i < whole->ranks.len; i++) {
        hs_rank_summary rank = whole->ranks.at[i];
        rank.vitals.layers.len = 0;
        rank.settings.len =
            (size_t)hs_min((int64_t)rank.settings.len, is_among(detailed, i) ? MOST_SETTINGS : 0);
        if (!is_among(detailed, i))
            rank.vitals.loss.len = rank.vitals.gradient_norm.len = rank.memories.len = rank.models.len = 0;
        if (is_among(detailed, i) || i < MOST_RANKS)
            report.ranks.at[report.ranks.len++] = rank;
    }
    hs_report_json(&report, &json);
    hs_write_raw(w, "report", hs_text_string(&json));
    hs_write_integer(w, "omitted_ranks", (int64_t)(whole->ranks.len - report.ranks.len));
    hs_write_integer(w, "ignored", report.silenced);
    w->out->failed |= json.failed || !report.ranks.at;
    hs_text_free(&json);
    free(report.ranks.at);
}

/* A run's folder, or a lone trace; of several traces, the first one's folder. */
static void write_title(hs_writer *w, const hs_input *input) {
    hs_text path = {0}, name = {0};
    hs_text_add(&path, input->sources.len ? input->sources.at->path : "");
    char *slash = path.at ? strrchr(path.at, '/') : NULL;
    if (slash && (input->is_run || input->sources.len > 1))
        *slash = '\0';
    hs_text_append(&name, hs_last_name(hs_text_string(&path)));
    hs_html_write_name(w, "title", hs_text_string(&name));
    w->out->failed |= path.failed || name.failed;
    hs_text_free(&path);
    hs_text_free(&name);
}

static hs_status write_page(hs_writer *w, const hs_results *results, hs_error *err) {
    const hs_report *report = &results->report;
    chosen detailed = choose_ranks(report);
    hs_text ending = {0};
    hs_write_open(w, NULL, '{', true);
    hs_write_string(w, "version", HS_VERSION);
    write_title(w, &results->input);
    hs_format_job_outcome(&ending, report);
    hs_write_string(w, "ending", hs_text_string(&ending));
    w->out->failed |= ending.failed;
    hs_text_free(&ending);
    write_summary(w, report, &detailed);
    hs_write_open(w, "gauges", '[', true);
    for (size_t i = 0; i < report->launches->len && i < MOST_NODES; i++)
        hs_html_write_gauges(w, &report->launches->at[i]);
    hs_write_close(w, ']');
    hs_write_open(w, "details", '[', true);
    for (size_t i = 0, index = 0; i < report->ranks.len;
         index += is_among(&detailed, i) || i < MOST_RANKS, i++)
        if (is_among(&detailed, i))
            HS_TRY(add_details(w, results, &report->ranks.at[i], index, detailed.len, err));
    hs_write_close(w, ']');
    hs_write_close(w, '}');
    return HS_OK;
}

hs_status hs_report_page(const hs_results *results, hs_text *out, hs_error *err) {
    hs_text json = {0};
    hs_status status = write_page(&(hs_writer){.out = &json}, results, err);
    hs_html_embed_data(&json, out);
    return status == HS_OK && out->failed ? hs_fail_memory(err) : status;
}
