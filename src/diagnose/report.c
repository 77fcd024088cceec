/* report.c: reads a job's ranks one at a time, diagnoses each, and merges their findings and warnings. */
#include "diagnose/report.h"

#include "base/units.h"
#include "classifier/example_store.h"
#include "diagnose/driver.h"
#include "diagnose/suppressions.h"
#include "diagnose/verdict.h"

#define NO_TORCH "the job never imported torch, so there are no steps"
#define NO_MODEL_CALL \
    "no step was taken: the job imported torch, but never called a model, a DataLoader or an optimizer"

/* A warning that is not yet worded, because more ranks may give it too. */
typedef struct {
    const char *text; /* Interned. */
    size_t
        first_rank; /* The index in `ranks` of the first to give it; HS_NONE if it is about the whole job. */
    size_t rank_count;
} pending_warning;

/* What is needed only while the report is made. */
typedef struct {
    hs_report *report;
    const hs_input *input;
    hs_analysis *only;
    hs_waits waits;
    HS_VEC(pending_warning) warnings;
    hs_suppressions suppressions;
    int64_t world_size;
    bool skips_helpers;      /* See is_helper_process. */
    int64_t skipped_helpers; /* So far. */
    bool failed;             /* An allocation failed. */
} builder;

static const char *keep(builder *b, const char *text) {
    return hs_strings_keep(&b->report->strings, text, &b->failed);
}

static void keep_location(builder *b, hs_location *location) {
    location->file = keep(b, location->file);
    location->source = keep(b, location->source);
    location->role = keep(b, location->role);
}

/* ---- Warnings ---- */

static bool add_warning(builder *b, const char *text, size_t rank_index) {
    text = keep(b, text);
    for (size_t i = 0; i < b->warnings.len; i++) {
        pending_warning *known = &b->warnings.at[i];
        if (known->text == text) {
            known->rank_count += known->first_rank != rank_index;
            return !b->failed;
        }
    }
    b->failed |= !hs_vec_push(&b->warnings, (pending_warning){text, rank_index, 1});
    return !b->failed;
}

/* Adds a warning about the rank that was added last. */
static bool warn_of_rank(void *context, const char *text) {
    builder *b = context;
    assert(b->report->ranks.len > 0);
    return add_warning(b, text, b->report->ranks.len - 1);
}

static bool warn_of_job(builder *b, const char *text) {
    return add_warning(b, text, HS_NONE);
}

static bool warn_of_skipped_file(void *context, const char *why) {
    hs_text text = {0};
    hs_text_printf(&text, "skipped %s", why);
    bool ok = !text.failed && warn_of_job(context, text.at);
    hs_text_free(&text);
    return ok;
}

bool hs_each_warning(const hs_profile *profile, bool (*emit)(void *context, const char *text),
                     void *context) {
    hs_text text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < profile->warnings.len; i++)
        ok = emit(context, hs_name(profile, profile->warnings.at[i]));
    for (hs_import_stat stat = 0; ok && stat < HS_STAT_KINDS; stat++) {
        if (!profile->import_stats[stat])
            continue;
        hs_text_clear(&text);
        hs_import_stat_describe(&text, stat, profile->import_stats[stat]);
        ok = !text.failed && emit(context, text.at);
    }
    hs_text_free(&text);
    return ok;
}

static bool has_span(const hs_profile *p, hs_span_kind kind) {
    for (size_t i = 0; i < p->spans.len; i++)
        if (p->spans.at[i].kind == kind)
            return true;
    return false;
}

static void warn_of_missing_signals(builder *b, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    const hs_step_stats *series = &a->steps.series[HS_SERIES_MAIN];
    if (p->only_sampled)
        warn_of_rank(b, b->input->torch_imported ? NO_MODEL_CALL : NO_TORCH);
    else if (!series->count && p->recorded)
        warn_of_rank(b, "no step was taken: hotstep saw no optimizer update, backward pass or model call "
                        "finish; call hotstep.step() to mark steps yourself");
    if (!p->recorded && !p->events.rows.len && !p->gpu_events.rows.len)
        warn_of_rank(b, "the trace holds no operators and no kernels");
    if (series->slowed)
        warn_of_rank(
            b, "every timed step ran under the profiler, which slows it; a longer run gives true timings");
    if (series->count && p->recorded && !p->windows.len)
        warn_of_rank(
            b,
            p->stacks.samples.len
                ? "no window was recorded, so there are no operators, and some rules could not run"
                : "no window was recorded, so there are no operators or lines, and some rules could not run");
    if (series->guessed_fetch && series->phase_ns[HS_PHASE_FETCH] * 20 > series->mean_ns)
        warn_of_rank(b, "there is no DataLoader, and no window showed the loop's lines, so all the time "
                        "before each forward pass counts as data fetch");
    if (p->recorded && p->training.layers.len && series->count > 1 && !has_span(p, HS_SPAN_BACKWARD))
        warn_of_rank(
            b, "weights had gradients, but hotstep saw no backward pass, as when a library calls autograd's "
               "engine directly; so there is no loss, and backward's time counts as `other`");
}

static void warn_of_gpu_limits(builder *b, const hs_profile *p, hs_lasting_slowdown slowdown) {
    const char *accelerator = hs_profile_accelerator(p);
    hs_text text = {0};
    if (accelerator && strcmp(accelerator, "cuda") != 0) {
        hs_text_printf(
            &text,
            "the model is on a device of the type '%s', which hotstep cannot look into: phases are "
            "timed on the host, there are no kernels, losses or gradients, and most rules could not run",
            accelerator);
    } else if (accelerator && p->events.rows.len && !p->gpu_events.rows.len) {
        hs_text_add(&text,
                    "torch's profiler gave no kernels, so the rules that need them could not run; another "
                    "profiler may be attached, or the GPU may be too full for its buffers");
    } else if (slowdown.is_significant) {
        hs_text_printf(
            &text,
            "steps were %s slower after the first window than before it, and the timings include "
            "that; a likely cause is that torch's profiler leaves CUPTI attached, which --no-window avoids",
            hs_percent(slowdown.share).text);
    }
    b->failed |= text.failed || (text.len && !warn_of_rank(b, text.at));
    hs_text_free(&text);
    bool ran_on_gpu = p->gpu_events.rows.len || p->gauges.list.len;
    if (p->recorded && ran_on_gpu && !p->queue_delays.len)
        warn_of_rank(
            b, "phases are timed on the host, so queued GPU work shows in whichever phase waits for it");
}

static void warn_of_missing_ranks(builder *b) {
    const hs_report *report = b->report;
    if (b->input->not_attached)
        warn_of_job(b, "a Python of this job could not load the recorder, so it was not recorded");
    else if (b->input->log_failed)
        warn_of_job(b, "a process of this job could not create its log, so it was not recorded; the run "
                       "folder's disk may be full");
    else if (!report->ranks.len && !b->input->torch_imported)
        warn_of_job(b, NO_TORCH);
    else if (!report->ranks.len)
        warn_of_job(b, NO_MODEL_CALL);
    if (report->is_run && report->ranks.len && b->world_size > (int64_t)report->ranks.len)
        warn_of_job(b, "some of the job's ranks are not in this folder; `hotstep report` merges the folders "
                       "of several nodes");
}

/* Moves the pending warnings into the report. A warning that only some ranks gave says which. Call it before
 * the ranks are sorted. */
static void format_warnings(builder *b) {
    hs_report *report = b->report;
    hs_text text = {0};
    for (size_t i = 0; i < b->warnings.len; i++) {
        const pending_warning *warning = &b->warnings.at[i];
        hs_text_clear(&text);
        if (warning->first_rank != HS_NONE && warning->rank_count < report->ranks.len) {
            hs_text_printf(&text, "rank %s", hs_number(report->ranks.at[warning->first_rank].rank).text);
            if (warning->rank_count > 1)
                hs_text_printf(&text, " and %zu more", warning->rank_count - 1);
            hs_text_add(&text, ": ");
        }
        hs_text_add(&text, warning->text);
        b->failed |= text.failed || !hs_vec_push(&report->warnings, keep(b, hs_text_string(&text)));
    }
    hs_text_free(&text);
}

/* ---- One rank ---- */

static void keep_finding_locations(builder *b, hs_finding *finding) {
    keep_location(b, &finding->at);
    for (size_t i = 0; i < HS_COUNT(finding->related); i++)
        keep_location(b, &finding->related[i]);
    for (size_t i = 0; i < HS_COUNT(finding->fix_request.lines); i++)
        keep_location(b, &finding->fix_request.lines[i]);
    for (size_t i = 0; i < HS_COUNT(finding->fix_request.loop); i++)
        keep_location(b, &finding->fix_request.loop[i]);
    keep_location(b, &finding->fix_request.sample);
}

static bool is_worse(const hs_finding *a, const hs_finding *b) {
    return a->severity != b->severity ? a->severity > b->severity : a->saving > b->saving;
}

/* Leaves the worse of two equivalent findings in `kept`, and frees the other. */
static void merge_duplicate(hs_finding *kept, hs_finding duplicate) {
    if (is_worse(&duplicate, kept)) {
        hs_finding milder = *kept;
        *kept = duplicate;
        duplicate = milder;
    }
    /* A mere suspicion on another rank does not make a measured finding the whole job's. */
    bool duplicate_counts = duplicate.confidence != HS_SUSPECTED || kept->confidence == HS_SUSPECTED;
    if (duplicate_counts && kept->rank != duplicate.rank)
        kept->rank = HS_UNKNOWN;
    hs_finding_free(&duplicate);
}

/* Moves `finding` into the report. Ranks run the same code, so a rule's findings at one line are merged. */
static void merge_finding(builder *b, hs_finding *finding, int64_t rank) {
    hs_findings *findings = &b->report->findings;
    keep_finding_locations(b, finding);
    finding->rank = b->input->sources.len > 1 ? rank : HS_UNKNOWN;
    for (size_t i = 0; i < findings->len; i++) {
        hs_finding *known = &findings->at[i];
        if (known->rule == finding->rule && hs_location_equal(known->at, finding->at)) {
            merge_duplicate(known, *finding);
            return;
        }
    }
    b->failed |= !hs_findings_add(findings, finding);
}

int64_t hs_rank_of(const hs_profile *profile, const hs_input *input, const hs_source *source) {
    if (profile->rank != HS_UNKNOWN)
        return profile->rank;
    const char *word = input->sources.len > 1 ? strcasestr(basename(source->path), "rank") : NULL;
    if (word) {
        const char *digits = word + strlen("rank");
        digits += strspn(digits, "-_=");
        if (*digits >= '0' && *digits <= '9')
            return strtoll(digits, NULL, 10);
    }
    return source - input->sources.at;
}

/* Collects the ignore comments in the rank's source, and warns of any that names an unknown rule. */
static void collect_suppressions(builder *b, const hs_profile *p) {
    hs_text text = {0};
    for (size_t i = 0; i < p->source_notes.len; i++) {
        const hs_source_note *note = &p->source_notes.at[i];
        if (note->kind != HS_SOURCE_IGNORE)
            continue;
        const char *file = keep(b, hs_name(p, note->file));
        const hs_rule *rule = hs_rule_named(hs_name(p, note->text));
        if (rule || !note->text) {
            hs_suppression suppression = {file, note->first, note->last, rule};
            b->failed |= !hs_suppressions_add(&b->suppressions, suppression);
            continue;
        }
        hs_text_clear(&text);
        hs_text_printf(&text,
                       "the comment at %s:%u ignores '%s', which is no rule; `hotstep explain` lists them",
                       file, note->first, hs_name(p, note->text));
        b->failed |= text.failed || !warn_of_job(b, text.at);
    }
    hs_text_free(&text);
}

static void diagnose_rank(builder *b, const hs_analysis *a, hs_rank_summary *summary) {
    hs_findings findings = {0};
    const hs_launcher_log *launcher_log = hs_launcher_log_of(b->report->launcher_logs, a->profile);
    b->failed |= !hs_diagnose_rank(a, launcher_log, b->report->predictions, &findings, &summary->costs);
    for (size_t i = 0; i < findings.len; i++)
        merge_finding(b, &findings.at[i], summary->rank);
    hs_vec_free(&findings);
    for (size_t i = 0; i < HS_COUNT(summary->costs.lines); i++)
        keep_location(b, &summary->costs.lines[i].location);
    keep_location(b, &summary->costs.collectives_at);
    keep_location(b, &summary->costs.batch_at);
    collect_suppressions(b, a->profile);
}

/* Whether a recorded process is none of the job's ranks, such as the process that starts them, or one that
 * tries a model once. */
static bool is_helper_process(const hs_analysis *a) {
    return a->profile->recorded && a->profile->rank == HS_UNKNOWN &&
           a->steps.series[HS_SERIES_MAIN].count <= 1;
}

static hs_rank_summary start_summary(builder *b, const hs_profile *p, const hs_source *source) {
    int64_t rank = hs_rank_of(p, b->input, source);
    if (p->recorded && p->rank == HS_UNKNOWN)
        rank -= b->skipped_helpers;
    return (hs_rank_summary){
        .rank = rank,
        .source = keep(b, source->path),
        .torch_version = keep(b, hs_name(p, p->torch_version)),
        .host = p->host ? keep(b, hs_name(p, p->host)) : NULL,
        .gpu_uuid = p->gpu_uuid ? keep(b, hs_name(p, p->gpu_uuid)) : NULL,
        .pid = p->pid,
        .timed_on_device = p->queue_delays.len > 0,
        .peak_rss_bytes = p->peak_rss_bytes,
        .order = b->report->ranks.len,
        .source_index = (size_t)(source - b->input->sources.at),
    };
}

static bool has_problem(const hs_report *report) {
    for (const hs_finding *f = report->findings.at; f != hs_vec_end(&report->findings); f++)
        if (f->severity > HS_NOTE && !(report->ignored >> hs_rule_index(f->rule) & 1))
            return true;
    return false;
}

static bool fill_cost_table(hs_table *table, const hs_analysis *a) {
    table->by = a->devices.len ? HS_BY_KERNEL : HS_BY_OP;
    return hs_table_add(table, a);
}

static bool add_rank(void *context, hs_analysis *a, const hs_source *source) {
    builder *b = context;
    hs_report *report = b->report;
    const hs_profile *p = a->profile;
    if (b->skips_helpers && is_helper_process(a)) {
        b->skipped_helpers++;
        return true;
    }
    hs_rank_summary started = start_summary(b, p, source);
    if (!hs_vec_push(&report->ranks, started))
        return false;
    hs_rank_summary *summary = hs_vec_last(&report->ranks);
    b->failed |= !hs_rank_summary_fill(summary, a, &report->strings);
    diagnose_rank(b, a, summary);
    b->failed |= !hs_each_warning(p, warn_of_rank, b) || !hs_waits_add(&b->waits, a);
    warn_of_missing_signals(b, a);
    warn_of_gpu_limits(b, p, summary->lasting_slowdown);
    if (report->on_rank)
        b->failed |= !report->on_rank(report->on_rank_context, a);
    b->world_size = hs_max(b->world_size, p->world_size);
    if (report->ranks.len == 1 && (report->is_run || !has_problem(report)))
        b->failed |= !fill_cost_table(&report->costs, a);
    if (b->only && b->input->sources.len == 1) {
        *b->only = *a;
        *a = (hs_analysis){0};
    }
    return !b->failed;
}

/* ---- The whole job ---- */

static int by_rank(const void *left, const void *right) {
    const hs_rank_summary *a = left, *b = right;
    if (a->rank != b->rank)
        return (a->rank > b->rank) - (a->rank < b->rank);
    return (a->order > b->order) - (a->order < b->order);
}

/* Sorts the ranks, and gives each its waits in collectives. Returns a warning if the ranks cannot be compared
 * in full, else NULL. */
static const char *compare_ranks(builder *b) {
    hs_report *report = b->report;
    if (b->failed)
        return NULL;
    hs_wait *waits = hs_new(hs_wait, report->ranks.len);
    if (!waits) {
        b->failed = true;
        return NULL;
    }
    bool collectives_match = hs_waits_finish(&b->waits, waits);
    qsort(report->ranks.at, report->ranks.len, sizeof *report->ranks.at, by_rank);
    bool distinct = true;
    for (size_t i = 1; i < report->ranks.len; i++)
        distinct &= report->ranks.at[i].rank != report->ranks.at[i - 1].rank;
    for (size_t i = 0; distinct && i < report->ranks.len; i++)
        report->ranks.at[i].wait = waits[report->ranks.at[i].order];
    free(waits);
    if (!distinct)
        return "some files are of the same rank, so they are not of one moment, and waits were not worked "
               "out";
    /* A run's ranks close their windows at different times, so their collectives need not match; and the
     * recorder has timed their waits itself. */
    if (report->is_run)
        return NULL;
    if (b->world_size > (int64_t)report->ranks.len)
        return "some of the job's ranks have no trace here; waits are among the others only";
    if (!collectives_match)
        return "the ranks disagree on how many of some collectives there were; waits leave those out";
    return NULL;
}

static void finish(builder *b) {
    hs_report *report = b->report;
    warn_of_missing_ranks(b);
    format_warnings(b);
    const char *caveat = report->ranks.len > 1 ? compare_ranks(b) : NULL;
    if (caveat)
        b->failed |= !hs_vec_push(&report->warnings, caveat);
    for (size_t i = 0; !b->failed && report->ranks.len && i < hs_rule_count; i++)
        if (hs_rules[i]->check_job)
            b->failed |= !hs_rules[i]->check_job(report);
    report->suppressed = hs_suppressions_apply(&report->findings, report->ignored, &b->suppressions);
    hs_findings_sort(&report->findings);
    hs_text verdict = {0};
    if (!b->failed)
        hs_format_verdict(&verdict, &report->findings, report->ranks.at, report->ranks.len);
    report->verdict = keep(b, hs_text_string(&verdict));
    b->failed |= verdict.failed;
    hs_text_free(&verdict);
    if (report->predictions)
        hs_predictions_sort(report->predictions);
}

/* Sets up the predictions, with the project's own last layer if there is one that can be read. */
static void load_classifier(builder *b) {
    const hs_weights *weights = hs_builtin_weights();
    if (!weights)
        return;
    hs_predictions *predictions = calloc(1, sizeof *predictions);
    if (!predictions) {
        b->failed = true;
        return;
    }
    b->report->predictions = predictions;
    hs_head_start(&predictions->head, weights);
    predictions->inference = (hs_inference)HS_INFERENCE_INIT;
    hs_error err;
    if (hs_example_store_load(hs_example_store_find().text, &predictions->head, &err) == HS_OK)
        return;
    hs_text text = {0};
    hs_text_printf(&text,
                   "%s, so the built-in model was used; `hotstep learn` fits the learned weights again",
                   err.message);
    b->failed |= err.code == HS_ERR_MEMORY || text.failed || !warn_of_job(b, text.at);
    hs_text_free(&text);
}

hs_status hs_report_make(hs_report *report, const hs_input *input, hs_progress progress, hs_analysis *only,
                         hs_error *err) {
    assert(!report->ranks.len && !report->predictions);
    builder b = {.report = report, .input = input, .only = only, .skips_helpers = input->sources.len > 1};
    report->is_run = input->is_run;
    report->launcher_logs = &input->launcher_logs;
    report->job = hs_launcher_logs_outcome(&input->launcher_logs);
    if (report->runs_classifier)
        load_classifier(&b);
    hs_rank_visitor visitor = {&b, HS_STAGE_ALL, add_rank, warn_of_skipped_file, progress};
    hs_status status = hs_each_rank(input, &visitor, err);
    /* If every process looked like a helper, read them again as ranks. */
    if (status == HS_OK && b.skipped_helpers && !report->ranks.len) {
        b.skips_helpers = false;
        b.skipped_helpers = 0;
        status = hs_each_rank(input, &visitor, err);
    }
    if (status == HS_OK)
        finish(&b);
    hs_waits_free(&b.waits);
    hs_vec_free(&b.warnings);
    hs_vec_free(&b.suppressions);
    return status == HS_OK && b.failed ? hs_fail_memory(err) : status;
}

void hs_report_free(hs_report *report) {
    for (size_t i = 0; i < report->ranks.len; i++)
        hs_rank_summary_free(&report->ranks.at[i]);
    hs_vec_free(&report->ranks);
    hs_vec_free(&report->warnings);
    hs_findings_free(&report->findings);
    hs_predictions_free(report->predictions);
    report->predictions = NULL;
    hs_table_free(&report->costs);
    hs_strings_free(&report->strings);
}
