/* comparison.c: compares the two sides of a diff, once they are read. */
#include "compare/runs/comparison.h"

#include <math.h>

static bool same_source_text(const hs_finding *a, const hs_finding *b) {
    const char *left = a->at.file ? a->at.source : "", *right = b->at.file ? b->at.source : "";
    return strcmp(left + strspn(left, " \t"), right + strspn(right, " \t")) == 0;
}

static bool list_findings(hs_finding_refs *list, const hs_findings *findings) {
    for (size_t i = 0; i < findings->len; i++)
        if (!hs_vec_push(list, &findings->at[i]))
            return false;
    return true;
}

/* Pairs up findings of the same rule, and replaces both of a pair with NULL. */
static void clear_matching_pairs(hs_finding_refs *before, hs_finding_refs *after, bool needs_same_text) {
    for (size_t i = 0; i < before->len; i++) {
        for (size_t j = 0; before->at[i] && j < after->len; j++) {
            const hs_finding *a = before->at[i], *b = after->at[j];
            if (b && a->rule == b->rule && (!needs_same_text || same_source_text(a, b))) {
                before->at[i] = NULL;
                after->at[j] = NULL;
            }
        }
    }
}

static void drop_matched(hs_finding_refs *list) {
    size_t len = 0;
    for (size_t i = 0; i < list->len; i++)
        if (list->at[i])
            list->at[len++] = list->at[i];
    list->len = len;
}

/* Matches findings by rule and source text first, then by rule alone, since a line may have been edited. */
static bool match_findings(hs_comparison *c) {
    for (hs_side side = 0; side < HS_SIDES; side++)
        if (!list_findings(&c->unmatched[side], &c->sides[side].median.report.findings))
            return false;
    hs_finding_refs *before = &c->unmatched[HS_BEFORE], *after = &c->unmatched[HS_AFTER];
    clear_matching_pairs(before, after, true);
    clear_matching_pairs(before, after, false);
    drop_matched(before);
    drop_matched(after);
    return true;
}

static bool compare_series(hs_comparison *c, hs_series_id id) {
    const hs_diff_side *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    hs_series_diff *diff = &c->series[id];
    diff->exists = before->means[id].steps && after->means[id].steps;
    if (!diff->exists)
        return true;
    diff->change = hs_step_change_of(&before->timings[id], &after->timings[id]);
    diff->direction =
        hs_ratio_rises(diff->change.ratio, HS_MIN_CHANGE) - hs_ratio_falls(diff->change.ratio, HS_MIN_CHANGE);
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++) {
        const hs_cost_rows *earlier = &before->median.costs[id].rows[dimension],
                           *later = &after->median.costs[id].rows[dimension];
        if (!earlier->len || !later->len) /* Rows that a side did not record are neither new nor gone. */
            continue;
        if (!hs_cost_deltas_find(&diff->deltas[dimension], earlier, later, diff->change.batch_ratio,
                                 diff->change.machine_ratio))
            return false;
        hs_cost_deltas_sort(&diff->deltas[dimension], diff->direction);
    }
    return true;
}

/* Adds a warning, unless there is an equal one already. */
static bool warn(hs_comparison *c, const char *text) {
    hs_str id = hs_intern(&c->strings, hs_slice_of(text));
    if (id == HS_NONE)
        return false;
    /* Ids count from 1, and the pool holds only the warnings. */
    bool is_repeat = id <= c->warnings.len;
    return is_repeat || hs_vec_push(&c->warnings, hs_string(&c->strings, id));
}

static bool mixes_runs_and_traces(const hs_comparison *c) {
    for (const hs_diff_side *side = c->sides; side < c->sides + HS_SIDES; side++)
        for (size_t i = 0; i < side->runs.len; i++)
            if (side->runs.at[i].input.is_run != c->sides->runs.at->input.is_run)
                return true;
    return false;
}

static bool add_warnings(hs_comparison *c) {
    const hs_diff_run *before = &c->sides[HS_BEFORE].median, *after = &c->sides[HS_AFTER].median;
    bool is_rough = c->series[HS_SERIES_MAIN].change.is_rough, ok = true;
    if (mixes_runs_and_traces(c))
        ok = warn(c, "one is a run and the other a trace, whose steps the profiler has slowed");
    if (before->report.ranks.len != after->report.ranks.len)
        ok =
            ok && warn(c, "they have different numbers of ranks, and the times are those of one rank's step");
    if (is_rough &&
        (before->timings[HS_SERIES_MAIN].block_count < 2 || after->timings[HS_SERIES_MAIN].block_count < 2))
        ok = ok &&
             warn(c, "one step or none shows no noise, so the interval is only the least that is assumed");
    for (const hs_diff_side *side = c->sides; side < c->sides + HS_SIDES; side++)
        for (hs_str id = 1; id < hs_strings_count(&side->warnings); id++)
            ok = ok && warn(c, hs_string(&side->warnings, id));
    if (is_rough)
        ok = ok &&
             warn(c, "the interval is rough, since one run a side cannot show how much runs differ; for a "
                     "sound one, record three a side in turn: hotstep diff a1 a2 a3 -- b1 b2 b3");
    return ok;
}

hs_status hs_comparison_finish(hs_comparison *c, hs_error *err) {
    const hs_diff_run *before = &c->sides[HS_BEFORE].median, *after = &c->sides[HS_AFTER].median;
    HS_TRY(hs_diff_run_check_steps(after, before->listed->path, before->has_steps, err));
    bool ok = compare_series(c, HS_SERIES_MAIN) && compare_series(c, HS_SERIES_EVALUATION) &&
              match_findings(c) && add_warnings(c);
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_cost_delta hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase) {
    const hs_step_change *change = &c->series[id].change;
    return (hs_cost_delta){
        .before.cpu_ns = c->sides[HS_BEFORE].means[id].whole.phase_ns[phase],
        .after.cpu_ns =
            c->sides[HS_AFTER].means[id].whole.phase_ns[phase] / change->batch_ratio / change->machine_ratio,
    };
}

double hs_comparison_slowdown(const hs_comparison *c) {
    const hs_rank_summary *rank = c->sides[HS_BEFORE].median.report.ranks.at;
    double max_slowdown = 0;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        double share = id == HS_SERIES_MAIN ? 1 : rank->series[id].run_share;
        if (c->series[id].direction > 0)
            max_slowdown = fmax(max_slowdown, share * (c->series[id].change.ratio.value - 1));
    }
    return max_slowdown;
}

void hs_comparison_free(hs_comparison *c) {
    for (hs_side side = 0; side < HS_SIDES; side++) {
        hs_vec_free(&c->unmatched[side]);
        hs_diff_side_free(&c->sides[side]);
    }
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
            hs_vec_free(&c->series[id].deltas[dimension]);
    hs_vec_free(&c->warnings);
    hs_strings_free(&c->strings);
}
