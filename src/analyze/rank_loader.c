/* rank_loader.c: the three stages of a pipeline (base/pipeline.h) over ranks: claim, load and visit. */
#include "analyze/rank_loader.h"

#include "analyze/driver.h"
#include "base/pipeline.h"
#include "system/cgroup.h"

/* Loading few ranks at once keeps memory down. The other cores help to read each rank's trace. */
enum { MAX_PARALLEL_RANKS = 8 };

/* One slot of the pipeline. */
typedef struct {
    size_t index; /* Into the input's sources. */
    hs_analysis analysis;
    hs_status status;
    hs_error err;
} rank_slot;

typedef struct {
    const hs_input *input;
    const hs_rank_visitor *visitor;
    hs_read_options options;
    size_t next_index; /* The next source to claim. */
    size_t visited;    /* Skipped files do not count. */
    rank_slot slots[MAX_PARALLEL_RANKS];
} rank_loader;

static hs_status claim_rank(void *context, unsigned slot, bool *last, hs_error *err) {
    (void)err;
    rank_loader *loader = context;
    assert(loader->next_index < loader->input->sources.len);
    loader->slots[slot].index = loader->next_index;
    loader->next_index++;
    *last = loader->next_index == loader->input->sources.len;
    return HS_OK;
}

/* Runs in parallel, so it writes only to its own slot. */
static void load_rank(void *context, unsigned slot) {
    rank_loader *loader = context;
    rank_slot *r = &loader->slots[slot];
    r->status = hs_input_load(loader->input, r->index, &loader->options, &r->analysis.profile, &r->err);
    if (r->status == HS_OK && !hs_analysis_run(&r->analysis, loader->visitor->stage))
        r->status = hs_fail_memory(&r->err);
}

static hs_status visit_rank(void *context, unsigned slot, bool *done, hs_error *err) {
    rank_loader *loader = context;
    const hs_rank_visitor *visitor = loader->visitor;
    rank_slot *r = &loader->slots[slot];
    const hs_source *source = &loader->input->sources.at[r->index];
    bool is_last = r->index + 1 == loader->input->sources.len;
    *done = is_last;
    bool ok;
    if (r->status == HS_OK) {
        loader->visited++;
        ok = visitor->visit(visitor->context, &r->analysis, source);
    } else if (r->status == HS_ERR_FORMAT && source->found_in_folder && (loader->visited || !is_last)) {
        ok = visitor->skip(visitor->context, r->err.message);
    } else {
        *err = r->err;
        return r->status;
    }
    hs_analysis_free(&r->analysis);
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_status hs_each_rank(const hs_input *input, const hs_rank_visitor *visitor, hs_error *err) {
    for (size_t i = 0; i < input->skipped.len; i++)
        if (!visitor->skip(visitor->context, input->skipped.at[i]))
            return hs_fail_memory(err);
    if (!input->sources.len)
        return HS_OK;
    unsigned cores = hs_usable_cores();
    unsigned parallel = (unsigned)hs_min(hs_min(cores, MAX_PARALLEL_RANKS), (int64_t)input->sources.len);
    rank_loader loader = {.input = input,
                          .visitor = visitor,
                          .options = {.threads = cores / parallel, .progress = visitor->progress}};
    hs_pipeline pipeline = {&loader, claim_rank, load_rank, visit_rank, parallel, parallel};
    hs_status status = hs_pipeline_run(&pipeline, err);
    for (unsigned slot = 0; slot < parallel; slot++)
        hs_analysis_free(&loader.slots[slot].analysis);
    return status;
}
