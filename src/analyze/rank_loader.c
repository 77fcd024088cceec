#include "analyze/rank_loader.h"

#include "analyze/driver.h"
#include "base/pipeline.h"
#include "system/cgroup.h"

typedef struct {
    size_t index;
    hs_analysis analysis;
    hs_status status;
    hs_error err;
} rank;

typedef struct {
    const hs_input *input;
    const hs_rank_visitor *visitor;
    hs_read_options options;
    size_t next, visited;
    rank ranks[HS_MAX_THREADS];
} tour;

static hs_status choose(void *context, unsigned slot, bool *last, hs_error *err) {
    (void)err;
    tour *t = context;
    t->ranks[slot].index = t->next++;
    *last = t->next == t->input->sources.len;
    return HS_OK;
}

static void analyze(void *context, unsigned slot) {
    tour *t = context;
    rank *r = &t->ranks[slot];
    r->status = hs_input_load(t->input, r->index, &t->options, &r->analysis.profile, &r->err);
    if (r->status == HS_OK && !hs_analysis_reach(&r->analysis, t->visitor->stage))
        r->status = hs_fail_memory(&r->err);
}

static hs_status visit(void *context, unsigned slot, bool *enough, hs_error *err) {
    tour *t = context;
    rank *r = &t->ranks[slot];
    const hs_source *source = &t->input->sources.at[r->index];
    *enough = r->index + 1 == t->input->sources.len;
    bool skipped = r->status == HS_ERR_FORMAT && source->found_in_folder && (t->visited || !*enough);
    if (r->status != HS_OK && !skipped) {
        *err = r->err;
        return r->status;
    }
    t->visited += !skipped;
    bool ok = skipped ? t->visitor->skip(t->visitor->context, r->err.message)
                      : t->visitor->visit(t->visitor->context, &r->analysis, source);
    hs_analysis_free(&r->analysis);
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_status hs_each_rank(const hs_input *input, const hs_rank_visitor *visitor, hs_error *err) {
    if (!input->sources.len)
        return HS_OK;
    /* Few at once keeps memory down; the other cores help with reading each. */
    enum { MOST_AT_ONCE = 8 };
    unsigned cores = hs_usable_cores(),
             at_once = (unsigned)hs_min(hs_min(cores, MOST_AT_ONCE), (int64_t)input->sources.len);
    tour t = {.input = input,
              .visitor = visitor,
              .options = {.threads = cores / at_once, .progress = visitor->progress}};
    hs_status status = hs_pipeline_run(&(hs_pipeline){&t, choose, analyze, visit, at_once, at_once}, err);
    for (unsigned slot = 0; slot < at_once; slot++)
        hs_analysis_free(&t.ranks[slot].analysis);
    return status;
}
