#include "compare/runs/diff_side.h"

/* Keeps the timings, costs and flame graph of the rank whose own work takes longest so far. */
static bool on_rank(void *context, const hs_analysis *a) {
    hs_diff_side *side = context;
    hs_diff_run *run = &side->median;
    hs_step_timing timing = hs_step_timing_of(a, HS_SERIES_MAIN);
    double own_ns = hs_block_ns(&timing.whole) - (double)a->steps.series[HS_SERIES_MAIN].wait_ns;
    if (!timing.steps || (run->timings[HS_SERIES_MAIN].steps && own_ns <= run->own_ns))
        return true;
    run->own_ns = own_ns;
    run->has_steps = a->steps.series[HS_SERIES_MAIN].timed;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        run->timings[id] = id == HS_SERIES_MAIN ? timing : hs_step_timing_of(a, id);
        hs_step_costs_free(&run->costs[id]);
        if (run->timings[id].steps && !hs_step_costs_fill(&run->costs[id], a, id))
            return false;
    }
    hs_flame_free(&run->flame);
    run->flame.training_only = true;
    return !side->wants_flame || (hs_flame_add(&run->flame, a, HS_UNKNOWN) && hs_flame_finish(&run->flame));
}

static void raise_peak(hs_diff_run *run, hs_peak peak, int64_t bytes) {
    run->peak_bytes[peak] = hs_max(run->peak_bytes[peak], bytes);
}

static void find_peaks(hs_diff_run *run) {
    for (const hs_rank_summary *rank = run->report.ranks.at; rank != hs_vec_end(&run->report.ranks); rank++) {
        raise_peak(run, HS_PEAK_PROCESS, rank->peak_rss_bytes);
        raise_peak(run, HS_PEAK_DEVICE, rank->allocator.peak_allocated_bytes);
        for (const hs_memory *memory = rank->memories.at; memory != hs_vec_end(&rank->memories); memory++)
            raise_peak(run, memory->device == HS_HOST ? HS_PEAK_TENSORS : HS_PEAK_DEVICE, memory->peak_bytes);
    }
}

static void free_run(hs_diff_run *run) {
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        hs_step_costs_free(&run->costs[id]);
    hs_flame_free(&run->flame);
    hs_report_free(&run->report);
}

/* Replaces `side->median` with the run at `index`. */
static hs_status read_run(hs_diff_side *side, size_t index, hs_progress progress, hs_error *err) {
    hs_diff_run *run = &side->median;
    hs_listed_run *listed = &side->runs.at[index];
    free_run(run);
    *run = (hs_diff_run){.listed = listed, .report = {.on_rank = on_rank, .on_rank_context = side}};
    HS_TRY(hs_report_make(&run->report, &listed->input, progress, NULL, err));
    find_peaks(run);
    if (run->timings[HS_SERIES_MAIN].steps)
        return HS_OK;
    return hs_fail(err, HS_ERR_USAGE, "%s has no %s to compare", listed->path,
                   listed->input.is_run ? "finished step" : "operator or kernel");
}

static bool warn(hs_diff_side *side, const char *path, const char *text) {
    hs_text line = {0};
    hs_text_printf(&line, "%s: %s", path, text);
    bool ok = !line.failed && hs_intern(&side->warnings, hs_text_slice(&line)) != HS_NONE;
    hs_text_free(&line);
    return ok;
}

static bool keep_timings_and_warnings(hs_diff_side *side, const hs_diff_run *run) {
    bool ok = true;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        ok = ok && hs_vec_push(&side->timings[id], run->timings[id]);
    if (run->listed->input.is_run && run->report.job.exit_status > 0)
        ok = ok && warn(side, run->listed->path, "the job failed, so these are its steps until then");
    for (size_t i = 0; i < run->report.warnings.len; i++)
        ok = ok && warn(side, run->listed->path, run->report.warnings.at[i]);
    return ok;
}

/* Of the runs with at least half of all runs as fast or faster, the fastest. */
static size_t median_index(const hs_step_timings *runs) {
    size_t median = 0;
    double median_ns = 0;
    for (size_t i = 0; i < runs->len; i++) {
        double ns = hs_block_ns(&runs->at[i].whole);
        size_t as_fast = 0;
        for (size_t j = 0; j < runs->len; j++)
            as_fast += hs_block_ns(&runs->at[j].whole) <= ns;
        if (2 * as_fast >= runs->len && (median_ns == 0 || ns <= median_ns)) {
            median = i;
            median_ns = ns;
        }
    }
    return median;
}

hs_status hs_diff_run_check_steps(const hs_diff_run *run, const char *other_path, bool other_has_steps,
                                  hs_error *err) {
    if (run->has_steps == other_has_steps)
        return HS_OK;
    return hs_fail(err, HS_ERR_USAGE, "%s has no steps to set against the other's",
                   run->has_steps ? other_path : run->listed->path);
}

hs_status hs_diff_side_read(hs_diff_side *side, hs_progress progress, hs_error *err) {
    assert(side->runs.len > 0);
    for (size_t i = 0; i < side->runs.len; i++) {
        bool previous_has_steps = side->median.has_steps;
        HS_TRY(read_run(side, i, progress, err));
        if (i > 0)
            HS_TRY(
                hs_diff_run_check_steps(&side->median, side->runs.at[i - 1].path, previous_has_steps, err));
        if (!keep_timings_and_warnings(side, &side->median))
            return hs_fail_memory(err);
    }
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        side->means[id] = hs_mean_timing_of(side->timings[id].at, side->timings[id].len);
    size_t median = median_index(&side->timings[HS_SERIES_MAIN]);
    return median == side->runs.len - 1 ? HS_OK : read_run(side, median, progress, err);
}

uint64_t hs_diff_side_bytes(const hs_diff_side *side) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < side->runs.len; i++)
        bytes += side->runs.at[i].input.total_bytes;
    return side->runs.len > 1 ? bytes + bytes / side->runs.len : bytes;
}

void hs_diff_side_free(hs_diff_side *side) {
    free_run(&side->median);
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        hs_vec_free(&side->timings[id]);
    hs_strings_free(&side->warnings);
    hs_run_list_free(&side->runs);
}
