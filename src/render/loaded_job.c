#include "render/loaded_job.h"

#include "analyze/driver.h"
#include "export/event_grid.h"
#include "render/html/page.h"
#include "render/report/report.h"

hs_status hs_results_read(hs_results *results, hs_progress progress, hs_error *err) {
    results->report.asks_model = true;
    return hs_report_make(&results->report, &results->input, progress, &results->only, err);
}

void hs_results_clear(hs_results *results) {
    hs_analysis_free(&results->only);
    hs_report_free(&results->report);
    hs_input_free(&results->input);
}

hs_status hs_results_render(hs_results *results, hs_report_format format, const hs_terminal *t,
                            hs_error *err) {
    switch (format) {
    case HS_REPORT_HTML: return hs_report_page(results, t->out, err);
    case HS_REPORT_JSON: hs_report_json(&results->report, t->out); break;
    case HS_REPORT_SARIF: hs_report_sarif(&results->report, t->out); break;
    case HS_REPORT_LINES: hs_report_lines(&results->report, t->out); break;
    default: hs_report_text(&results->report, t);
    }
    return t->out->failed ? hs_fail_memory(err) : HS_OK;
}

hs_status hs_results_rank(const hs_results *results, const hs_rank_summary *rank, hs_stage stage,
                          hs_analysis *spare, const hs_analysis **out, hs_error *err) {
    *out = results->only.profile ? &results->only : spare;
    if (results->only.profile)
        return HS_OK;
    HS_TRY(hs_input_load(&results->input, rank->source_index, &(hs_read_options){0}, &spare->profile, err));
    return hs_analysis_reach(spare, stage) ? HS_OK : hs_fail_memory(err);
}

hs_status hs_results_load(const char *path, int64_t since_ns, hs_results **out, hs_error *err) {
    hs_results *results = *out = calloc(1, sizeof *results);
    if (!results)
        return hs_fail_memory(err);
    results->references = 1;
    results->input.since_ns = since_ns;
    hs_status status = hs_input_add(&results->input, path, err);
    if (status == HS_OK)
        status = hs_results_read(results, (hs_progress){0}, err);
    if (status != HS_OK) {
        hs_results_release(results);
        *out = NULL;
    }
    return status;
}

void hs_results_release(hs_results *results) {
    if (--results->references)
        return;
    hs_results_clear(results);
    free(results);
}

typedef struct {
    hs_results *results;
    hs_grid (*grid_of)(const hs_analysis *a, int64_t rank);
    size_t next_rank;
    hs_analysis present;
} rank_walk;

static hs_status next_rank(void *context, hs_grid *grid, bool *done, hs_error *err) {
    rank_walk *walk = context;
    const hs_results *results = walk->results;
    hs_analysis_free(&walk->present);
    if ((*done = walk->next_rank == results->report.ranks.len))
        return HS_OK;
    const hs_rank_summary *rank = &results->report.ranks.at[walk->next_rank++];
    const hs_analysis *a;
    HS_TRY(hs_results_rank(results, rank, HS_STAGE_SCOPES, &walk->present, &a, err));
    *grid = walk->grid_of(a, rank->rank);
    return HS_OK;
}

static void end_walk(void *context) {
    rank_walk *walk = context;
    hs_analysis_free(&walk->present);
    hs_results_release(walk->results);
    free(walk);
}

bool hs_results_stream(hs_results *results, bool events, struct ArrowArrayStream *out) {
    rank_walk *walk = malloc(sizeof *walk);
    if (!walk)
        return false;
    results->references++;
    *walk = (rank_walk){.results = results, .grid_of = events ? hs_event_grid : hs_allocation_grid};
    hs_grid columns = walk->grid_of(NULL, 0);
    return hs_arrow_stream(&columns, (hs_grid_source){walk, next_rank, end_walk}, out);
}

typedef struct {
    const char *by, *sort;
    size_t limit;
    bool as_torch;
} question;

static hs_status make_top(const hs_input *input, const hs_analysis *only, question q, hs_shared_top **out,
                          hs_error *err) {
    hs_shared_top *shared = *out = calloc(1, sizeof *shared);
    if (!shared)
        return hs_fail_memory(err);
    shared->references = 1;
    hs_status status = hs_top_start(&shared->top, q.by, q.sort, q.limit, err);
    shared->top.table.as_torch = q.as_torch;
    if (status == HS_OK)
        status = only ? hs_top_take(&shared->top, only, err)
                      : hs_top_read(&shared->top, input, (hs_progress){0}, err);
    if (status != HS_OK) {
        hs_shared_top_release(shared);
        *out = NULL;
    }
    return status;
}

hs_status hs_results_top(const hs_results *results, const char *by, const char *sort, size_t limit,
                         hs_shared_top **out, hs_error *err) {
    return make_top(&results->input, results->only.profile ? &results->only : NULL,
                    (question){by, sort, limit, false}, out, err);
}

hs_status hs_top_as_torch(const char *path, bool by_shape, hs_shared_top **out, hs_error *err) {
    hs_input input = {0};
    hs_status status = hs_input_add(&input, path, err);
    *out = NULL;
    if (status == HS_OK)
        status = make_top(&input, NULL,
                          (question){.by = hs_by_names[by_shape ? HS_BY_SHAPE : HS_BY_OP], .as_torch = true},
                          out, err);
    hs_input_free(&input);
    return status;
}

void hs_shared_top_release(hs_shared_top *shared) {
    if (--shared->references)
        return;
    hs_top_free(&shared->top);
    free(shared);
}

static hs_status no_more(void *context, hs_grid *grid, bool *done, hs_error *err) {
    (void)context, (void)grid, (void)err;
    *done = true;
    return HS_OK;
}

static void release_top(void *context) {
    hs_shared_top_release(context);
}

bool hs_shared_top_stream(hs_shared_top *shared, struct ArrowArrayStream *out) {
    shared->references++;
    hs_grid grid = hs_table_grid(&shared->top.table, shared->top.limit);
    return hs_arrow_stream(&grid, (hs_grid_source){shared, no_more, release_top}, out);
}
