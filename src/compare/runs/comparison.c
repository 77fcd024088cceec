#include "compare/runs/comparison.h"

#include <math.h>

static bool see_rank(void *context, const hs_analysis *a) {
    hs_version *v = context;
    hs_tempo tempo = hs_tempo_of(a, HS_SERIES_MAIN);
    double own_ns = hs_block_ns(&tempo.whole) - (double)a->steps.series[HS_SERIES_MAIN].wait_ns;
    if (!tempo.steps || (v->tempos->steps && own_ns <= v->own_ns))
        return true;
    v->own_ns = own_ns;
    v->has_steps = a->steps.series[HS_SERIES_MAIN].timed;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        v->tempos[id] = id == HS_SERIES_MAIN ? tempo : hs_tempo_of(a, id);
        hs_ledger_free(&v->ledgers[id]);
        if (v->tempos[id].steps && !hs_ledger_fill(&v->ledgers[id], a, id))
            return false;
    }
    hs_flame_free(&v->flame);
    v->flame.training_only = true;
    return !v->draws || (hs_flame_add(&v->flame, a, HS_UNKNOWN) && hs_flame_finish(&v->flame));
}

static void raise_peak(hs_version *v, hs_peak peak, int64_t bytes) {
    v->peak_bytes[peak] = hs_max(v->peak_bytes[peak], bytes);
}

hs_status hs_version_open(hs_version *v, const char *path, hs_error *err) {
    v->path = path;
    return hs_input_add(&v->input, path, err);
}

hs_status hs_version_read(hs_version *v, hs_progress progress, hs_error *err) {
    v->report.onlooker = see_rank;
    v->report.onlooker_context = v;
    HS_TRY(hs_report_make(&v->report, &v->input, progress, NULL, err));
    for (const hs_rank_summary *rank = v->report.ranks.at; rank != hs_vec_end(&v->report.ranks); rank++) {
        raise_peak(v, HS_PEAK_OF_PROCESS, rank->peak_rss_bytes);
        raise_peak(v, HS_PEAK_OF_DEVICE, rank->allocator.peak_allocated_bytes);
        for (const hs_memory *memory = rank->memories.at; memory != hs_vec_end(&rank->memories); memory++)
            raise_peak(v, memory->device == HS_HOST ? HS_PEAK_OF_TENSORS : HS_PEAK_OF_DEVICE,
                       memory->peak_bytes);
    }
    return v->tempos->steps ? HS_OK
                            : hs_fail(err, HS_ERR_USAGE, "%s has no %s to compare", v->path,
                                      v->input.is_run ? "finished step" : "operator or kernel");
}

static bool reads_alike(const hs_finding *a, const hs_finding *b) {
    const char *left = a->at.file ? a->at.source : "", *right = b->at.file ? b->at.source : "";
    return strcmp(left + strspn(left, " \t"), right + strspn(right, " \t")) == 0;
}

/* A finding whose line was edited is still the same one. */
static bool match_findings(hs_version *before, hs_version *after) {
    for (hs_version *v = before; v <= after; v++)
        for (size_t i = 0; i < v->report.findings.len; i++)
            if (!hs_vec_push(&v->unmatched, &v->report.findings.at[i]))
                return false;
    for (int is_lenient = 0; is_lenient < 2; is_lenient++) {
        for (size_t i = 0; i < before->unmatched.len; i++) {
            const hs_finding **a = &before->unmatched.at[i];
            for (const hs_finding **b = after->unmatched.at; *a && b != hs_vec_end(&after->unmatched); b++)
                if (*b && (*a)->rule == (*b)->rule && (is_lenient || reads_alike(*a, *b)))
                    *a = *b = NULL;
        }
    }
    for (hs_version *v = before; v <= after; v++) {
        size_t len = 0;
        for (size_t i = 0; i < v->unmatched.len; i++)
            if (v->unmatched.at[i])
                v->unmatched.at[len++] = v->unmatched.at[i];
        v->unmatched.len = len;
    }
    return true;
}

static bool contrast(hs_comparison *c, hs_series_id id) {
    const hs_version *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    hs_contrast *s = &c->series[id];
    if (!(s->exists = before->tempos[id].steps && after->tempos[id].steps))
        return true;
    s->change = hs_tempo_change(&before->tempos[id], &after->tempos[id]);
    s->direction =
        hs_ratio_rises(s->change.ratio, HS_LEAST_CHANGE) - hs_ratio_falls(s->change.ratio, HS_LEAST_CHANGE);
    for (hs_account account = 0; account < HS_ACCOUNTS; account++) {
        const hs_entries *earlier = &before->ledgers[id].accounts[account],
                         *later = &after->ledgers[id].accounts[account];
        if (!earlier->len || !later->len) /* What one side did not record has not come or gone. */
            continue;
        if (!hs_shifts_find(&s->shifts[account], earlier, later, s->change.growth, s->change.drift))
            return false;
        hs_shifts_sort(&s->shifts[account], s->direction);
    }
    return true;
}

static bool warn(hs_comparison *c, const char *subject, const char *text) {
    hs_text line = {0};
    hs_text_printf(&line, "%s%s%s", subject, *subject ? ": " : "", text);
    hs_str id = line.failed ? HS_NONE : hs_intern(&c->strings, hs_text_slice(&line));
    hs_text_free(&line);
    return id != HS_NONE && (id <= c->warnings.len || hs_vec_push(&c->warnings, hs_string(&c->strings, id)));
}

static bool add_warnings(hs_comparison *c) {
    const hs_version *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    bool ok = true;
    if (before->input.is_run != after->input.is_run)
        ok = warn(c, "", "one is a run and the other a trace, whose steps the profiler has slowed");
    if (before->report.ranks.len != after->report.ranks.len)
        ok = ok &&
             warn(c, "", "they have different numbers of ranks, and the times are those of one rank's step");
    if (before->tempos->block_len < 2 || after->tempos->block_len < 2)
        ok = ok && warn(c, "",
                        "one step or none shows no noise, so the interval is only the least that is assumed");
    for (const hs_version *v = before; v <= after; v++) {
        if (v->input.is_run && v->report.job.exit_status > 0)
            ok = ok && warn(c, v->path, "the job failed, so these are its steps until then");
        for (size_t i = 0; i < v->report.warnings.len; i++)
            ok = ok && warn(c, v->path, v->report.warnings.at[i]);
    }
    return ok;
}

hs_status hs_comparison_finish(hs_comparison *c, hs_error *err) {
    hs_version *before = &c->sides[HS_BEFORE], *after = &c->sides[HS_AFTER];
    if (before->has_steps != after->has_steps)
        return hs_fail(err, HS_ERR_USAGE, "%s has no steps to set against the other's",
                       before->has_steps ? after->path : before->path);
    bool ok = contrast(c, HS_SERIES_MAIN) && contrast(c, HS_SERIES_EVALUATION) &&
              match_findings(before, after) && add_warnings(c);
    return ok ? HS_OK : hs_fail_memory(err);
}

hs_shift hs_comparison_phase(const hs_comparison *c, hs_series_id id, hs_phase phase) {
    const hs_change *change = &c->series[id].change;
    return (hs_shift){
        .before.cpu_ns = c->sides[HS_BEFORE].tempos[id].whole.phase_ns[phase],
        .after.cpu_ns = c->sides[HS_AFTER].tempos[id].whole.phase_ns[phase] / change->growth / change->drift,
    };
}

double hs_comparison_slowdown(const hs_comparison *c) {
    double most = 0;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        double share = id == HS_SERIES_MAIN ? 1 : c->sides[HS_BEFORE].report.ranks.at->series[id].run_share;
        if (c->series[id].direction > 0)
            most = fmax(most, share * (c->series[id].change.ratio.value - 1));
    }
    return most;
}

void hs_comparison_free(hs_comparison *c) {
    for (hs_version *v = c->sides; v < c->sides + HS_SIDES; v++) {
        for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
            hs_ledger_free(&v->ledgers[id]);
        hs_flame_free(&v->flame);
        hs_vec_free(&v->unmatched);
        hs_report_free(&v->report);
        hs_input_free(&v->input);
    }
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        for (hs_account account = 0; account < HS_ACCOUNTS; account++)
            hs_vec_free(&c->series[id].shifts[account]);
    hs_vec_free(&c->warnings);
    hs_strings_free(&c->strings);
}
