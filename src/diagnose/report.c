#include "diagnose/report.h"

#include "base/units.h"
#include "classifier/example_store.h"
#include "diagnose/context.h"

typedef struct {
    hs_report *report;
    const hs_input *input;
    hs_analysis *only;
    int64_t world_size;
    bool drops_helpers, failed;
    int64_t helpers;
} builder;

static const char *keep(builder *b, const char *text) {
    return hs_keep(&b->report->strings, text, &b->failed);
}

static bool warn_for(builder *b, const char *text, size_t source) {
    hs_report *report = b->report;
    text = keep(b, text);
    for (size_t i = 0; i < report->pending.len; i++) {
        if (report->pending.at[i].text == text) {
            report->pending.at[i].sources += report->pending.at[i].first_source != source;
            return !b->failed;
        }
    }
    b->failed |= !hs_vec_push(&report->pending, (hs_warning){text, source, 1});
    return !b->failed;
}

static bool warn_of_rank(void *context, const char *text) {
    builder *b = context;
    return warn_for(b, text, b->report->ranks.len - 1);
}

static bool warn_of_job(void *context, const char *text) {
    return warn_for(context, text, HS_NONE);
}

static bool skip_file(void *context, const char *why) {
    hs_text text = {0};
    hs_text_printf(&text, "skipped %s", why);
    bool ok = !text.failed && warn_of_job(context, text.at);
    hs_text_free(&text);
    return ok;
}

bool hs_each_warning(const hs_profile *profile, bool (*say)(void *context, const char *text), void *context) {
    hs_text text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < profile->warnings.len; i++)
        ok = say(context, hs_name(profile, profile->warnings.at[i]));
    for (hs_notice notice = 0; ok && notice < HS_NOTICE_KINDS; notice++) {
        if (!profile->notices[notice])
            continue;
        hs_text_clear(&text);
        hs_notice_describe(&text, notice, profile->notices[notice]);
        ok = !text.failed && say(context, text.at);
    }
    hs_text_free(&text);
    return ok;
}

static void warn_of_gaps(builder *b, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    const hs_series *series = &a->steps.series[HS_SERIES_MAIN];
    if (!series->count && p->recorded)
        warn_of_rank(b, "no step was taken: hotstep saw no optimizer update, backward pass or model call "
                        "finish; call hotstep.step() to mark steps yourself");
    if (!p->recorded && !p->events.rows.len && !p->work.rows.len)
        warn_of_rank(b, "the trace holds no operators and no kernels");
    if (series->slowed)
        warn_of_rank(
            b, "every timed step ran under the profiler, which slows it; a longer run gives true timings");
    if (series->count && p->recorded && !p->windows.len)
        warn_of_rank(
            b, "no window was recorded, so there are no operators or lines, and some rules could not run");
    if (series->guessed_fetch && series->phase_ns[HS_PHASE_FETCH] * 20 > series->mean_ns)
        warn_of_rank(b, "there is no DataLoader, and no window showed the loop's lines, so all the time "
                        "before each forward pass counts as data fetch");
    if (p->recorded && (p->work.rows.len || p->gauges.list.len) && !p->lags.len)
        warn_of_rank(
            b, "phases are timed on the host, so queued GPU work shows in whichever phase waits for it");
}

static void keep_place(builder *b, hs_place *place) {
    place->file = keep(b, place->file);
    place->source = keep(b, place->source);
    place->role = keep(b, place->role);
}

/* Ranks run the same code, so the same finding from several is said once, in its worst form. */
static void adopt_finding(builder *b, hs_finding *finding, int64_t rank) {
    hs_findings *findings = &b->report->findings;
    keep_place(b, &finding->at);
    for (size_t i = 0; i < HS_COUNT(finding->related); i++)
        keep_place(b, &finding->related[i]);
    for (size_t i = 0; i < HS_COUNT(finding->remedy.lines); i++)
        keep_place(b, &finding->remedy.lines[i]);
    for (size_t i = 0; i < HS_COUNT(finding->remedy.loop); i++)
        keep_place(b, &finding->remedy.loop[i]);
    keep_place(b, &finding->remedy.sample);
    finding->rank = b->input->sources.len > 1 ? rank : HS_UNKNOWN;
    for (size_t i = 0; i < findings->len; i++) {
        hs_finding *known = &findings->at[i], loser = *finding;
        if (known->rule != finding->rule || !hs_location_equal(known->at, finding->at))
            continue;
        if (finding->severity != known->severity ? finding->severity > known->severity
                                                 : finding->saving > known->saving) {
            loser = *known;
            *known = *finding;
        }
        if (loser.confidence != HS_SUSPECTED || known->confidence == HS_SUSPECTED)
            known->rank = known->rank == loser.rank ? known->rank : HS_UNKNOWN;
        hs_finding_free(&loser);
        return;
    }
    b->failed |= !hs_findings_add(findings, finding);
}

int64_t hs_rank_of(const hs_profile *profile, const hs_input *input, const hs_source *source) {
    if (profile->rank != HS_UNKNOWN)
        return profile->rank;
    const char *word = input->sources.len > 1 ? strcasestr(basename(source->path), "rank") : NULL;
    const char *digits = word ? word + 4 + strspn(word + 4, "-_=") : "";
    return *digits >= '0' && *digits <= '9' ? strtoll(digits, NULL, 10) : source - input->sources.at;
}

static void note_silences(builder *b, const hs_profile *p) {
    hs_text text = {0};
    for (size_t i = 0; i < p->lines.len; i++) {
        const hs_lines *note = &p->lines.at[i];
        if (note->kind != HS_LINES_IGNORE)
            continue;
        hs_suppression suppression = {keep(b, hs_name(p, note->file)), note->first, note->last,
                                      hs_rule_named(hs_name(p, note->text))};
        if (suppression.rule || !note->text) {
            b->failed |= !hs_suppressions_add(&b->report->suppressions, suppression);
            continue;
        }
        hs_text_clear(&text);
        hs_text_printf(&text,
                       "the comment at %s:%u ignores '%s', which is no rule; `hotstep explain` lists them",
                       suppression.file, note->first, hs_name(p, note->text));
        b->failed |= text.failed || !warn_of_job(b, text.at);
    }
    hs_text_free(&text);
}

/* The `hotstep run` that was on this process's machine, or NULL. */
static const hs_launch *launch_of(const hs_launches *launches, const hs_profile *p) {
    for (size_t i = 0; p->recorded && i < launches->len; i++)
        if (strcmp(hs_name(launches->at[i].logs, launches->at[i].logs->host), hs_name(p, p->host)) == 0)
            return &launches->at[i];
    return NULL;
}

static void advise(builder *b, const hs_analysis *a, hs_rank_summary *summary) {
    hs_findings findings = {0};
    b->failed |= !hs_diagnose_rank(a, launch_of(b->report->launches, a->profile), b->report->view, &findings,
                                   &summary->costs);
    for (size_t i = 0; i < findings.len; i++)
        adopt_finding(b, &findings.at[i], summary->rank);
    hs_vec_free(&findings);
    for (size_t i = 0; i < HS_COUNT(summary->costs.lines); i++)
        keep_place(b, &summary->costs.lines[i].place);
    keep_place(b, &summary->costs.collectives_at);
    keep_place(b, &summary->costs.batch_at);
    note_silences(b, a->profile);
}

static bool add_rank(void *context, hs_analysis *a, const hs_source *source) {
    builder *b = context;
    hs_report *report = b->report;
    const hs_profile *p = a->profile;
    /* Such as the process that starts the ranks, or one that tries a model once. */
    if (b->drops_helpers && p->recorded && p->rank == HS_UNKNOWN && a->steps.series->count <= 1) {
        b->helpers++;
        return true;
    }
    hs_rank_summary summary = {
        .rank = hs_rank_of(p, b->input, source) - (p->recorded && p->rank == HS_UNKNOWN ? b->helpers : 0),
        .source = keep(b, source->path),
        .torch_version = keep(b, hs_name(p, p->torch_version)),
        .host = p->host ? keep(b, hs_name(p, p->host)) : NULL,
        .pid = p->pid,
        .timed_on_device = p->lags.len > 0,
        .peak_rss_bytes = p->peak_rss_bytes,
        .order = report->ranks.len,
        .source_index = (size_t)(source - b->input->sources.at),
    };
    if (!hs_vec_push(&report->ranks, summary))
        return false;
    b->failed |= !hs_rank_summary_fill(hs_vec_last(&report->ranks), a, &report->strings);
    advise(b, a, hs_vec_last(&report->ranks));
    b->failed |= !hs_each_warning(p, warn_of_rank, b) || !hs_waits_add(&report->waits, a);
    warn_of_gaps(b, a);
    b->failed |= report->onlooker && !report->onlooker(report->onlooker_context, a);
    b->world_size = hs_max(b->world_size, p->world_size);
    if (report->ranks.len == 1) {
        report->costs.by = a->devices.len                                                      ? HS_BY_KERNEL
                           : p->recorded && p->windows.len && p->segments.len > p->windows.len ? HS_BY_LINE
                                                                                               : HS_BY_OP;
        report->costs.no_workers = true;
        b->failed |= !hs_table_add(&report->costs, a);
    }
    if (b->only && b->input->sources.len == 1) {
        *b->only = *a;
        *a = (hs_analysis){0};
    }
    return !b->failed;
}

static int by_rank(const void *left, const void *right) {
    const hs_rank_summary *a = left, *b = right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->order > b->order) - (a->order < b->order);
}

static void word_warnings(builder *b) {
    hs_report *report = b->report;
    hs_text text = {0};
    for (size_t i = 0; i < report->pending.len; i++) {
        const hs_warning *warning = &report->pending.at[i];
        hs_text_clear(&text);
        if (warning->first_source != HS_NONE && warning->sources < report->ranks.len) {
            hs_text_printf(&text, "rank %s", hs_number(report->ranks.at[warning->first_source].rank).text);
            hs_text_printf(&text, warning->sources > 1 ? " and %zu more: " : ": ", warning->sources - 1);
        }
        hs_text_add(&text, warning->text);
        b->failed |= text.failed || !hs_vec_push(&report->warnings, keep(b, hs_text_string(&text)));
    }
    hs_text_free(&text);
}

/* Puts the ranks in order. Returns what keeps them from being compared in full, or NULL. */
static const char *compare_ranks(builder *b) {
    hs_report *report = b->report;
    hs_wait *waits = hs_new(hs_wait, report->ranks.len);
    if ((b->failed |= !waits)) {
        free(waits);
        return NULL;
    }
    bool matched = hs_waits_settle(&report->waits, waits), distinct = true;
    qsort(report->ranks.at, report->ranks.len, sizeof *report->ranks.at, by_rank);
    for (size_t i = 1; i < report->ranks.len; i++)
        distinct &= report->ranks.at[i].rank != report->ranks.at[i - 1].rank;
    for (size_t i = 0; distinct && i < report->ranks.len; i++)
        report->ranks.at[i].wait = waits[report->ranks.at[i].order];
    free(waits);
    if (!distinct)
        return "some files are of the same rank, so they are not of one moment, and waits were not worked "
               "out";
    if (b->world_size > (int64_t)report->ranks.len && !report->is_run)
        return "some of the job's ranks have no trace here; waits are among the others only";
    /* A run's ranks end their windows apart, and its waits are the recorder's. */
    return matched || report->is_run
               ? NULL
               : "the ranks disagree on how many of some collectives there were; waits leave those out";
}

static void finish(builder *b) {
    hs_report *report = b->report;
    if (b->input->not_attached)
        warn_of_job(b, "a Python of this job could not load the recorder, so it was not recorded");
    else if (!report->ranks.len && !b->input->torch_imported)
        warn_of_job(b, "the job never imported torch, so there was nothing to record");
    else if (!report->ranks.len)
        warn_of_job(b, "no step was taken: the job imported torch, but never called a model, a DataLoader or "
                       "an optimizer");
    if (report->is_run && report->ranks.len && b->world_size > (int64_t)report->ranks.len)
        warn_of_job(b, "some of the job's ranks are not in this folder; `hotstep report` merges the folders "
                       "of several nodes");
    word_warnings(b);
    const char *caveat = report->ranks.len > 1 ? compare_ranks(b) : NULL;
    b->failed |= caveat && !hs_vec_push(&report->warnings, caveat);
    for (size_t i = 0; !b->failed && report->ranks.len && i < hs_rule_count; i++)
        b->failed |= hs_rules[i]->check_job && !hs_rules[i]->check_job(report);
    report->silenced = hs_suppressions_apply(&report->findings, report->ignored, &report->suppressions);
    hs_findings_sort(&report->findings);
    if (report->view)
        hs_predictions_sort(report->view);
}

static void wake_model(builder *b) {
    const hs_weights *weights = hs_builtin_weights();
    hs_view *view = b->report->view = weights ? calloc(1, sizeof *view) : NULL;
    b->failed |= weights && !view;
    if (!view)
        return;
    hs_error trouble;
    hs_head_start(&view->head, weights);
    view->sight = (hs_sight)HS_BLIND;
    if (hs_school_load(hs_school_find().text, &view->head, &trouble) == HS_OK)
        return;
    hs_text text = {0};
    hs_text_printf(&text,
                   "%s, so the built-in model was used; `hotstep learn` fits the learned weights again",
                   trouble.message);
    b->failed |= trouble.code == HS_ERR_MEMORY || text.failed || !warn_of_job(b, text.at);
    hs_text_free(&text);
}

hs_status hs_report_make(hs_report *report, const hs_input *input, hs_progress progress, hs_analysis *only,
                         hs_error *err) {
    builder b = {.report = report, .input = input, .only = only, .drops_helpers = input->sources.len > 1};
    report->is_run = input->is_run;
    report->launches = &input->launches;
    report->job = hs_launches_job(&input->launches);
    if (report->asks_model)
        wake_model(&b);
    hs_rank_visitor visitor = {&b, HS_STAGE_ALL, add_rank, skip_file, progress};
    hs_status status = hs_each_rank(input, &visitor, err);
    if (status == HS_OK && b.helpers && !report->ranks.len) {
        b.drops_helpers = false;
        b.helpers = 0;
        status = hs_each_rank(input, &visitor, err);
    }
    if (status == HS_OK)
        finish(&b);
    hs_waits_free(&report->waits);
    hs_vec_free(&report->pending);
    hs_vec_free(&report->suppressions);
    return status == HS_OK && b.failed ? hs_fail_memory(err) : status;
}

void hs_report_free(hs_report *report) {
    for (size_t i = 0; i < report->ranks.len; i++)
        hs_rank_summary_free(&report->ranks.at[i]);
    hs_vec_free(&report->ranks);
    hs_vec_free(&report->warnings);
    hs_findings_free(&report->findings);
    hs_predictions_free(report->view);
    report->view = NULL;
    hs_table_free(&report->costs);
    hs_strings_free(&report->strings);
}
