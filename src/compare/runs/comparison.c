/* comparison.c: reads the two sides of a diff, and compares them. */
#include "compare/runs/comparison.h"

#include <math.h>

/* Keeps the timings, costs and flame graph of the rank whose own work takes longest so far. */
static bool on_rank(void *context, const hs_analysis *a) {
    hs_diff_side *side = context;
    hs_step_timing timing = hs_step_timing_of(a, HS_SERIES_MAIN);
    double own_ns = hs_block_ns(&timing.whole) - (double)a->steps.series[HS_SERIES_MAIN].wait_ns;
    if (!timing.steps || (side->timings[HS_SERIES_MAIN].steps && own_ns <= side->own_ns))
        return true;
    side->own_ns = own_ns;
    side->has_steps = a->steps.series[HS_SERIES_MAIN].timed;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        side->timings[id] = id == HS_SERIES_MAIN ? timing : hs_step_timing_of(a, id);
        hs_step_costs_free(&side->costs[id]);
        if (side->timings[id].steps && !hs_step_costs_fill(&side->costs[id], a, id))
            return false;
    }
    hs_flame_free(&side->flame);
    side->flame.training_only = true;
    return !side->wants_flame || (hs_flame_add(&side->flame, a, HS_UNKNOWN) && hs_flame_finish(&side->flame));
}

static void raise_peak(hs_diff_side *side, hs_peak peak, int64_t bytes) {
    side->peak_bytes[peak] = hs_max(side->peak_bytes[peak], bytes);
}

hs_status hs_diff_side_open(hs_diff_side *side, const char *path, hs_error *err) {
    side->path = path;
    return hs_input_add(&side->input, path, err);
}

hs_status hs_diff_side_read(hs_diff_side *side, hs_progress progress, hs_error *err) {
    side->report.on_rank = on_rank;
    side->report.on_rank_context = side;
    HS_TRY(hs_report_make(&side->report, &side->input, progress, NULL, err));
    for (const hs_rank_summary *rank = side->report.ranks.at; rank != hs_vec_end(&side->report.ranks);
         rank++) {
        raise_peak(side, HS_PEAK_PROCESS, rank->peak_rss_bytes);
        raise_peak(side, HS_PEAK_DEVICE, rank->allocator.peak_allocated_bytes);
        for (const hs_memory *memory = rank->memories.at; memory != hs_vec_end(&rank->memories); memory++)
            raise_peak(side, memory->device == HS_HOST ? HS_PEAK_TENSORS : HS_PEAK_DEVICE,
                       memory->peak_bytes);
    }
    if (side->timings[HS_SERIES_MAIN].steps)
        return HS_OK;
    return hs_fail(err, HS_ERR_USAGE, "%s has no %s to compare", side->path,
                   side->input.is_run ? "finished step" : "operator or kernel");
}

static bool same_source_text(const hs_finding *a, const hs_finding *b) {
    const char *left = a->at.file ? a->at.source : "", *right = b->at.file ? b->at.source : "";
    return strcmp(left + strspn(left, " \t"), right + strspn(right, " \t")) == 0;
}

static bool list_findings(hs_diff_side *side) {
    for (size_t i = 0; i < side->report.findings.len; i++)
        if (!hs_vec_push(&side->unmatched, &side->report.findings.at[i]))
            return false;
    return true;
}

/* Pairs up findings of the same rule, and replaces both of a pair with NULL. */
static void clear_matching_pairs(hs_diff_side *before, hs_diff_side *after, bool needs_same_text) {
    for (size_t i = 0; i < before->unmatched.len; i++) {
        for (size_t j = 0; before->unmatched.at[i] && j < after->unmatched.len; j++) {
            const hs_finding *a = before->unmatched.at[i], *b = after->unmatched.at[j];
            if (b && a->rule == b->rule && (!needs_same_text || same_source_text(a, b))) {
                before->unmatched.at[i] = NULL;
                after->unmatched.at[j] = NULL;
            }
        }
    }
}

static void drop_matched(hs_diff_side *side) {
    size_t len = 0;
    for (size_t i = 0; i < side->unmatched.len; i++)
        if (side->unmatched.at[i])
            side->unmatched.at[len++] = side->unmatched.at[i];
    side->unmatched.len = len;
}

/* Matches findings by rule and source text first, then by rule alone, since a line may have been edited. */
static bool match_findings(hs_diff_side *before, hs_diff_side *after) {
    if (!list_findings(before) || !list_findings(after))
        return false;
    clear_matching_pairs(before, after, true);
    clear_matching_pairs(before, after, false);
    drop_matched(before);
    drop_matched(after);
    return true;
}

static bool compare_series(hs_comparison *c, hs_series_id id) {
    const hs_diff_side *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    hs_series_diff *diff = &c->series[id];
    diff->exists = before->timings[id].steps && after->timings[id].steps;
    if (!diff->exists)
        return true;
    diff->change = hs_step_change_of(&before->timings[id], &after->timings[id]);
    diff->direction =
        hs_ratio_rises(diff->change.ratio, HS_MIN_CHANGE) - hs_ratio_falls(diff->change.ratio, HS_MIN_CHANGE);
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++) {
        const hs_cost_rows *earlier = &before->costs[id].rows[dimension],
                           *later = &after->costs[id].rows[dimension];
        if (!earlier->len || !later->len) /* Rows that a side did not record are neither new nor gone. */
            continue;
        if (!hs_cost_deltas_find(&diff->deltas[dimension], earlier, later, diff->change.batch_ratio,
                                 diff->change.machine_ratio))
            return false;
        hs_cost_deltas_sort(&diff->deltas[dimension], diff->direction);
    }
    return true;
}

/* Adds a warning, unless there is an equal one already. `subject` may be empty. */
static bool warn(hs_comparison *c, const char *subject, const char *text) {
    hs_text line = {0};
    hs_text_printf(&line, "%s%s%s", subject, *subject ? ": " : "", text);
    hs_str id = line.failed ? HS_NONE : hs_intern(&c->strings, hs_text_slice(&line));
    hs_text_free(&line);
    if (id == HS_NONE)
        return false;
    /* Ids count from 1, and the pool holds only the warnings. */
    bool is_repeat = id <= c->warnings.len;
    return is_repeat || hs_vec_push(&c->warnings, hs_string(&c->strings, id));
}

static bool add_warnings(hs_comparison *c) {
    const hs_diff_side *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    bool ok = true;
    if (before->input.is_run != after->input.is_run)
        ok = warn(c, "", "one is a run and the other a trace, whose steps the profiler has slowed");
    if (before->report.ranks.len != after->report.ranks.len)
        ok = ok &&
             warn(c, "", "they have different numbers of ranks, and the times are those of one rank's step");
    if (before->timings[HS_SERIES_MAIN].block_count < 2 || after->timings[HS_SERIES_MAIN].block_count < 2)
        ok = ok && warn(c, "",
                        "one step or none shows no noise, so the interval is only the least that is assumed");
    for (const hs_diff_side *side = before; side <= after; side++) {
        if (side->input.is_run && side->report.job.exit_status > 0)
            ok = ok && warn(c, side->path, "the job failed, so these are its steps until then");
        for (size_t i = 0; i < side->report.warnings.len; i++)
            ok = ok && warn(c, side->path, side->report.warnings.at[i]);
    }
    return ok;
}

hs_status hs_comparison_finish(hs_comparison *c, hs_error *err) {
    hs_diff_side *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    if (before->has_steps != after->has_steps)
        return hs_fail(err, HS_ERR_USAGE, "%s has no steps to set against the other's",
                       before->has_steps ? after->path : before->path);
    bool ok = compare_series(c, HS_SERIES_MAIN) && compare_series(c, HS_SERIES_EVALUATION) &&
              match_findings(before, after) && add_warnings(c);
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_cost_delta hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase) {
    const hs_step_change *change = &c->series[id].change;
    return (hs_cost_delta){
        .before.cpu_ns = c->sides[HS_BEFORE].timings[id].whole.phase_ns[phase],
        .after.cpu_ns = c->sides[HS_AFTER].timings[id].whole.phase_ns[phase] / change->batch_ratio /
                        change->machine_ratio,
    };
}

double hs_comparison_slowdown(const hs_comparison *c) {
    double max_slowdown = 0;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        double share = id == HS_SERIES_MAIN ? 1 : c->sides[HS_BEFORE].report.ranks.at->series[id].run_share;
        if (c->series[id].direction > 0)
            max_slowdown = fmax(max_slowdown, share * (c->series[id].change.ratio.value - 1));
    }
    return max_slowdown;
}

void hs_comparison_free(hs_comparison *c) {
    for (hs_diff_side *side = c->sides; side < c->sides + HS_SIDES; side++) {
        for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
            hs_step_costs_free(&side->costs[id]);
        hs_flame_free(&side->flame);
        hs_vec_free(&side->unmatched);
        hs_report_free(&side->report);
        hs_input_free(&side->input);
    }
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
            hs_vec_free(&c->series[id].deltas[dimension]);
    hs_vec_free(&c->warnings);
    hs_strings_free(&c->strings);
}
