#include "prove/search.h"

#include "base/clock.h"
#include "base/units.h"

#include <math.h>

/* The least saving of a major fault. A patch that did nothing is tried again once the others have made its
 * fault one, with this many times the saving that it had. */
#define MAJOR 0.1
#define GROWN 1.5
/* With this speed-up, a finding's first patch leaves no call for its fallback. */
#define AMPLE 1.5

static hs_status warn(hs_search *s, hs_error *err, const char *format, ...) HS_PRINTF(3, 4);

static hs_status warn(hs_search *s, hs_error *err, const char *format, ...) {
    hs_text text = {0};
    const char *kept = NULL;
    va_list args;
    va_start(args, format);
    hs_text_vprintf(&text, format, args);
    va_end(args);
    hs_status status = hs_patcher_keep(&s->runner->patcher, &text, &kept, err);
    hs_text_free(&text);
    return status != HS_OK || hs_vec_push(&s->proof.warnings, kept) ? status : hs_fail_memory(err);
}

/* It leaves time for a dozen runs as long as itself. */
static hs_status diagnose(hs_search *s, int64_t round, hs_error *err) {
    hs_attempt *d = &s->diagnoses[round];
    hs_order order = {
        .patches = s->proof.kept,
        .steps = s->steps,
        .seconds = s->steps ? 0 : hs_max(1, hs_min(s->budget_s / 6, 10 + s->budget_s / 20)),
        .limit_ns = s->budget_s * HS_SECOND / 2,
        .diagnoses = true,
    };
    d->report.ignored = s->ignored;
    s->listener.doing(s->listener.context, round ? "diagnosing again" : "diagnosing",
                      round ? "with the faster patches" : "the job as it is");
    HS_TRY(hs_runner_run(s->runner, order, d, err));
    d->route.steps.len -= d->failure.len && d->route.steps.len; /* Trials stop short of the trouble. */
    return HS_OK;
}

static hs_status vet_first_diagnosis(hs_search *s, hs_error *err) {
    const hs_attempt *d = s->diagnoses;
    hs_words steps = hs_number(d->lap.steps);
    if (d->failure.len && d->lap.steps <= HS_LEAST_STEPS)
        return d->log.timed_out
                   ? hs_fail(err, HS_ERR_USAGE,
                             "the job took %s step%s in half of the time budget, too few to try a patch on; "
                             "raise --budget",
                             steps.text, hs_plural(d->lap.steps))
                   : hs_fail(err, HS_ERR_USAGE, "the job fails without any patch; %s%s", d->failure.at,
                             strstr(d->failure.at, "No such file")
                                 ? "; if it runs by itself, make its output folders first, since a native "
                                   "library cannot see those that a trial makes"
                                 : "");
    for (size_t i = 0; i < d->report.warnings.len; i++)
        HS_TRY(warn(s, err, "%s", d->report.warnings.at[i]));
    if (d->failure.len && !d->log.timed_out)
        return warn(s, err, "the job fails without any patch after %s steps, so trials stop before that; %s",
                    steps.text, d->failure.at);
    if (!d->route.is_whole && !s->steps)
        return warn(
            s, err,
            "only the job's first %s steps were looked at; a larger --budget, or --steps, goes further",
            steps.text);
    return HS_OK;
}

static hs_status try_offer(hs_search *s, hs_trial trial, const hs_attempt *diagnosis, hs_remedy remedy,
                           const hs_offer *offer, hs_error *err) {
    hs_stretch stretch =
        hs_stretch_of(&diagnosis->route, s->steps ? INT64_MAX : remedy.passes, remedy.until_ns);
    trial.remedy = remedy;
    HS_TRY(hs_trial_hold(&(hs_venue){s->runner, s->listener, diagnosis, stretch}, offer, &trial, err));
    return !trial.patch || hs_vec_push(&s->proof.trials, trial) ? HS_OK : hs_fail_memory(err);
}

static bool is_worth_trying(const hs_proof *proof, const hs_finding *finding, const hs_offer *offer) {
    hs_patches offered = 0;
    for (size_t i = 0; i < offer->len; i++)
        offered |= offer->choices[i].patches;
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++)
        if (trial->finding && trial->chosen.patches & offered &&
            (trial->judgement.verdict != HS_NO_CHANGE || trial->is_beaten ||
             finding->saving < fmax(MAJOR, GROWN * trial->finding->saving)))
            return false;
    return offer->len;
}

/* Workers and a cache each take away most of the other's gain, so only the better of the two is kept. */
static hs_status try_fallback(hs_search *s, hs_trial trial, size_t held, const hs_offer *offer,
                              hs_error *err) {
    hs_proof *proof = &s->proof;
    const hs_judgement *first = proof->trials.len > held ? &proof->trials.at[held].judgement : NULL;
    double to_beat = first && first->verdict == HS_FASTER ? first->speedup.value : 0;
    if (to_beat >= AMPLE || !is_worth_trying(proof, trial.finding, offer))
        return HS_OK;
    HS_TRY(try_offer(s, trial, &s->diagnoses[trial.round - 1], (hs_remedy){.passes = HS_CACHING_PASSES},
                     offer, err));
    hs_trial *second = proof->trials.len == held + 2 ? hs_vec_last(&proof->trials) : NULL;
    if (second && second->judgement.verdict == HS_FASTER)
        second[second->judgement.speedup.value > to_beat ? -1 : 0].is_beaten = true;
    return HS_OK;
}

/* Later rounds point at lines that the user's files do not have, so only the first leaves findings over. */
static hs_status try_finding(hs_search *s, int64_t round, const hs_finding *finding, const hs_offers *offers,
                             hs_error *err) {
    hs_proof *proof = &s->proof;
    const hs_offer *offer = finding->remedy.name ? &offers->first : &offers->fallback;
    const hs_attempt *diagnosis = &s->diagnoses[round];
    size_t held = proof->trials.len;
    hs_trial trial = {finding, (hs_rule_set)1 << hs_rule_index(finding->rule), round + 1, proof->kept};
    bool counts = diagnosis->route.steps.len && (!round || finding->severity > HS_NOTE);
    bool is_due = counts && is_worth_trying(proof, finding, offer);
    if (is_due && finding->remedy.name)
        HS_TRY(try_offer(s, trial, diagnosis, finding->remedy, offer, err));
    if (counts)
        HS_TRY(try_fallback(s, trial, held, &offers->fallback, err));
    if (round || proof->trials.len > held)
        return HS_OK;
    const char *why = !offer->len            ? offer->why_not
                      : !is_due              ? "its patch is another finding's too"
                      : s->runner->interrupt ? "the search was interrupted"
                                             : "the time budget ran out";
    return hs_vec_push(&proof->leftovers, (hs_leftover){finding, why}) ? HS_OK : hs_fail_memory(err);
}

/* Against the job as the user wrote it. */
static hs_status try_together(hs_search *s, int64_t round, hs_patches patches, const char *title,
                              hs_error *err) {
    hs_trial together = {.round = round + 1};
    hs_offer offer = {{{title, patches, HS_KEEPS, 1}}, 1};
    hs_choice *all = offer.choices;
    hs_remedy needs = {.reach = HS_SPARES_MODEL};
    for (const hs_trial *trial = s->proof.trials.at; trial != hs_vec_end(&s->proof.trials); trial++) {
        if (!trial->finding || !hs_trial_is_in(trial, patches))
            continue;
        const hs_remedy *remedy = &trial->remedy;
        if (needs.reach != HS_REACHES_CORES && remedy->reach != HS_SPARES_MODEL)
            needs.reach = remedy->reach;
        together.rules |= trial->rules;
        all->effect = trial->judgement.verdict == HS_CHANGES_RESULTS
                          ? HS_ALTERS
                          : (hs_effect)hs_max(all->effect, trial->chosen.effect);
        all->growth = fmax(all->growth, remedy->keeps_steps ? 1 : trial->chosen.growth);
        all->workers = hs_max(all->workers, trial->chosen.workers);
        needs.passes = hs_max(needs.passes, remedy->passes);
        needs.until_ns = hs_max(needs.until_ns, trial->round == 1 ? remedy->until_ns : 0);
        needs.compiles |= remedy->compiles;
    }
    return try_offer(s, together, s->diagnoses, needs, &offer, err);
}

static bool has_won(const hs_trial *trial) {
    return trial->judgement.verdict == HS_FASTER && !trial->is_beaten;
}

static hs_patches winners_since(const hs_proof *proof, size_t first) {
    hs_patches winners = 0;
    for (size_t i = first; i < proof->trials.len; i++)
        winners |= has_won(&proof->trials.at[i]) ? proof->trials.at[i].chosen.patches : 0;
    return winners;
}

/* Each of the round's winners was measured on top of those kept so far, so the best of them is safe alone. */
static hs_status keep_winners(hs_search *s, int64_t round, size_t first, hs_error *err) {
    hs_proof *proof = &s->proof;
    hs_patches winners = proof->kept | winners_since(proof, first), best = 0;
    double most = 0;
    for (size_t i = first; i < proof->trials.len; i++) {
        const hs_trial *trial = &proof->trials.at[i];
        if (!has_won(trial))
            continue;
        best = trial->judgement.speedup.value > most ? trial->chosen.patches : best;
        most = fmax(most, trial->judgement.speedup.value);
    }
    size_t held = proof->trials.len;
    if (best && winners != best)
        HS_TRY(try_together(s, round, winners, "the faster patches", err));
    const hs_judgement *all = proof->trials.len > held ? &hs_vec_last(&proof->trials)->judgement : NULL;
    bool get_along = all && all->verdict <= HS_NO_CHANGE && all->speedup.high >= most;
    proof->kept |= get_along ? winners : best;
    return HS_OK;
}

/* What the user would get by accepting a larger batch too. */
static hs_status try_everything(hs_search *s, int64_t round, hs_patches faster, hs_error *err) {
    hs_patches patches = faster;
    for (const hs_trial *trial = s->proof.trials.at; trial != hs_vec_end(&s->proof.trials); trial++)
        if (trial->finding && trial->judgement.verdict == HS_CHANGES_RESULTS && trial->chosen.growth > 1)
            patches |= trial->chosen.patches;
    bool is_new = patches != faster && patches & (patches - 1);
    for (const hs_trial *trial = s->proof.trials.at; trial != hs_vec_end(&s->proof.trials); trial++)
        is_new &= trial->chosen.patches != patches;
    return is_new ? try_together(s, round, patches, "the faster patches and the larger batch", err) : HS_OK;
}

/* What the major patches give together is worth more than a minor one, should the budget end between them. */
static hs_status try_findings(hs_search *s, int64_t round, hs_error *err) {
    const hs_findings *findings = &s->diagnoses[round].report.findings;
    hs_offers *offers = hs_new(hs_offers, findings->len);
    hs_status status = offers ? hs_patcher_propose(&s->runner->patcher, s->proof.kept, findings, offers, err)
                              : hs_fail_memory(err);
    size_t first = s->proof.trials.len;
    for (size_t i = 0; status == HS_OK && i < findings->len; i++) {
        if (i && findings->at[i - 1].saving >= MAJOR && findings->at[i].saving < MAJOR)
            status = try_everything(s, round, s->proof.kept | winners_since(&s->proof, first), err);
        status = status == HS_OK ? try_finding(s, round, &findings->at[i], &offers[i], err) : status;
    }
    free(offers);
    return status;
}

static hs_status search(hs_search *s, hs_error *err) {
    int64_t round = 0;
    HS_TRY(diagnose(s, round, err));
    if (s->runner->interrupt)
        return HS_OK;
    HS_TRY(vet_first_diagnosis(s, err));
    while (!hs_runner_has_stopped(s->runner)) {
        size_t first = s->proof.trials.len;
        hs_patches kept = s->proof.kept;
        HS_TRY(try_findings(s, round, err));
        HS_TRY(keep_winners(s, round, first, err));
        HS_TRY(try_everything(s, round, s->proof.kept, err));
        if (kept == s->proof.kept || round + 1 == HS_MOST_ROUNDS || hs_runner_has_stopped(s->runner))
            break;
        HS_TRY(diagnose(s, ++round, err));
        const hs_attempt *d = &s->diagnoses[round];
        if (d->failure.len && !d->log.timed_out && !s->diagnoses->failure.len && !s->runner->interrupt) {
            s->proof.kept = kept;
            HS_TRY(warn(
                s, err,
                "a longer run with the patches of round %d failed after %s steps, so they are not kept; %s",
                (int)round, hs_number(d->lap.steps).text, d->failure.at));
            break;
        }
    }
    return HS_OK;
}

hs_status hs_search_run(hs_search *s, hs_error *err) {
    int64_t began_ns = hs_now_ns();
    s->runner->deadline_ns = began_ns + s->budget_s * HS_SECOND;
    HS_TRY(search(s, err));
    s->proof.runs = s->runner->runs;
    s->proof.wall_ns = hs_now_ns() - began_ns;
    if (s->runner->interrupt)
        return warn(s, err, "the search was interrupted; these are the trials that had a verdict by then");
    return s->runner->out_of_time
               ? warn(s, err, "the time budget of %s s ended the search; --budget raises it",
                      hs_number(s->budget_s).text)
               : HS_OK;
}

void hs_search_free(hs_search *s) {
    for (size_t i = 0; i < HS_MOST_ROUNDS; i++)
        hs_attempt_free(&s->diagnoses[i]);
    hs_vec_free(&s->proof.trials);
    hs_vec_free(&s->proof.leftovers);
    hs_vec_free(&s->proof.warnings);
}
