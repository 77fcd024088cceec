/* Builds, streams and frees reference-counted tables. */
#include "render/top/shared_top.h"

#include "render/top/table_grid.h"

typedef struct {
    const char *by, *sort;
    size_t limit;
    bool as_torch;
} table_options;

/* Builds the table from `analysis`, or, if that is NULL, by reading every rank of `input`. */
static hs_status make_top(const hs_input *input, const hs_analysis *analysis, table_options options,
                          hs_shared_top **out, hs_error *err) {
    *out = NULL;
    hs_shared_top *shared = calloc(1, sizeof *shared);
    if (!shared)
        return hs_fail_memory(err);
    shared->references = 1;
    hs_status status = hs_top_start(&shared->top, options.by, options.sort, options.limit, err);
    shared->top.table.as_torch = options.as_torch;
    if (status == HS_OK && analysis)
        status = hs_top_from_analysis(&shared->top, analysis, err);
    else if (status == HS_OK)
        status = hs_top_read(&shared->top, input, (hs_progress){0}, err);
    if (status == HS_OK)
        *out = shared;
    else
        hs_shared_top_release(shared);
    return status;
}

hs_status hs_shared_top_of(const hs_loaded_job *job, const char *by, const char *sort, size_t limit,
                           hs_shared_top **out, hs_error *err) {
    const hs_analysis *analysis = job->only.profile ? &job->only : NULL;
    return make_top(&job->input, analysis, (table_options){by, sort, limit, false}, out, err);
}

hs_status hs_shared_top_as_torch(const char *path, bool by_shape, hs_shared_top **out, hs_error *err) {
    table_options options = {.by = hs_by_names[by_shape ? HS_BY_SHAPE : HS_BY_OP], .as_torch = true};
    hs_input input = {0};
    hs_status status = hs_input_add(&input, path, err);
    *out = NULL;
    if (status == HS_OK)
        status = make_top(&input, NULL, options, out, err);
    hs_input_free(&input);
    return status;
}

void hs_shared_top_release(hs_shared_top *shared) {
    int remaining = --shared->references;
    assert(remaining >= 0);
    if (remaining)
        return;
    hs_top_free(&shared->top);
    free(shared);
}

static hs_status no_more_grids(void *context, hs_grid *grid, bool *done, hs_error *err) {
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
    return hs_arrow_stream(&grid, (hs_grid_source){shared, no_more_grids, release_top}, out);
}
