/* Loads a job, and streams its events and allocations one rank at a time. */
#include "render/loaded_job.h"

#include "analyze/driver.h"
#include "export/event_grid.h"

hs_status hs_loaded_job_read(hs_loaded_job *job, hs_progress progress, hs_error *err) {
    job->report.runs_classifier = true;
    return hs_report_make(&job->report, &job->input, progress, &job->only, err);
}

void hs_loaded_job_clear(hs_loaded_job *job) {
    hs_analysis_free(&job->only);
    hs_report_free(&job->report);
    hs_input_free(&job->input);
}

hs_status hs_loaded_job_rank(const hs_loaded_job *job, const hs_rank_summary *rank, hs_stage stage,
                             hs_analysis *scratch, const hs_analysis **out, hs_error *err) {
    assert(!scratch->profile);
    if (job->only.profile) {
        *out = &job->only;
        return HS_OK;
    }
    *out = scratch;
    HS_TRY(hs_input_load(&job->input, rank->source_index, &(hs_read_options){0}, &scratch->profile, err));
    return hs_analysis_run(scratch, stage) ? HS_OK : hs_fail_memory(err);
}

hs_status hs_loaded_job_load(const char *path, int64_t since_ns, hs_loaded_job **out, hs_error *err) {
    *out = NULL;
    hs_loaded_job *job = calloc(1, sizeof *job);
    if (!job)
        return hs_fail_memory(err);
    job->references = 1;
    job->input.since_ns = since_ns;
    hs_status status = hs_input_add(&job->input, path, err);
    if (status == HS_OK)
        status = hs_loaded_job_read(job, (hs_progress){0}, err);
    if (status == HS_OK)
        *out = job;
    else
        hs_loaded_job_release(job);
    return status;
}

void hs_loaded_job_release(hs_loaded_job *job) {
    int remaining = --job->references;
    assert(remaining >= 0);
    if (remaining)
        return;
    hs_loaded_job_clear(job);
    free(job);
}

/* The context of an hs_grid_source that gives one grid for each rank. */
typedef struct {
    hs_loaded_job *job;
    hs_grid (*grid_of)(const hs_analysis *a, int64_t rank);
    size_t next_rank;
    hs_analysis current; /* Backs the latest grid, if its rank had to be read again. */
} rank_iterator;

static hs_status next_rank_grid(void *context, hs_grid *grid, bool *done, hs_error *err) {
    rank_iterator *iterator = context;
    const hs_loaded_job *job = iterator->job;
    hs_analysis_free(&iterator->current);
    *done = iterator->next_rank == job->report.ranks.len;
    if (*done)
        return HS_OK;
    const hs_rank_summary *rank = &job->report.ranks.at[iterator->next_rank];
    iterator->next_rank++;
    const hs_analysis *a;
    HS_TRY(hs_loaded_job_rank(job, rank, HS_STAGE_SCOPES, &iterator->current, &a, err));
    *grid = iterator->grid_of(a, rank->rank);
    return HS_OK;
}

static void free_iterator(void *context) {
    rank_iterator *iterator = context;
    hs_analysis_free(&iterator->current);
    hs_loaded_job_release(iterator->job);
    free(iterator);
}

bool hs_loaded_job_stream(hs_loaded_job *job, bool events, struct ArrowArrayStream *out) {
    rank_iterator *iterator = malloc(sizeof *iterator);
    if (!iterator)
        return false;
    job->references++;
    *iterator = (rank_iterator){.job = job, .grid_of = events ? hs_event_grid : hs_allocation_grid};
    hs_grid columns = iterator->grid_of(NULL, 0);
    return hs_arrow_stream(&columns, (hs_grid_source){iterator, next_rank_grid, free_iterator}, out);
}
