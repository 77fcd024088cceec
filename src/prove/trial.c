#include "prove/trial.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>

/* A run has hung once it takes that many times as long as the diagnosis did, and then some. */
enum { HUNG_AFTER = 3 };
#define SLACK_NS (10 * HS_SECOND)
#define COMPILING_NS (300 * HS_SECOND)
/* One run each is a rough measure, so a less likely choice must win by this much. */
#define CLEAR_LEAD 1.1

typedef struct {
    const hs_venue *venue;
    hs_trial *trial;
    hs_pairs pairs;
    const char *failure; /* Of the latest run. */
    bool hung;
} contest;

/* With a larger batch, the same samples take fewer steps, and one more for the rest of each pass. */
static int64_t steps_for(const hs_venue *v, double growth) {
    int64_t steps = v->stretch.steps, passes = v->diagnosis->route.steps.at[steps - 1].passes;
    if (growth > 1)
        return hs_max(HS_LEAST_STEPS, (int64_t)ceil((double)steps / growth) + passes + 2);
    return v->stretch.is_whole ? 2 * steps : steps;
}

/* Within one pass, no later wait pays for the workers' head start. A job also gains pace over its first
 * steps, so the side without workers must leave out the same ones. */
static int64_t workers_ahead(const hs_venue *v, const hs_choice *choice) {
    return v->stretch.has_rounds ? 0 : hs_max(v->diagnosis->route.workers, choice->workers);
}

static double growth_of(const contest *c, const hs_choice *choice) {
    return c->trial->remedy.keeps_steps ? 1 : choice->growth;
}

/* `choice` is NULL for the job as it was. */
static hs_status run_lap(contest *c, const hs_choice *choice, size_t variation, const char *detail,
                         hs_lap *lap, hs_error *err) {
    const hs_venue *v = c->venue;
    double growth = choice ? growth_of(c, choice) : 1;
    int64_t workers = workers_ahead(v, choice ? choice : &c->trial->chosen),
            more = (HS_BATCHES_AHEAD + 1) * workers;
    int64_t more_ns = (int64_t)((double)more * v->diagnosis->lap.step_ns * growth);
    hs_order order = {
        .patches = c->trial->base | (choice ? choice->patches : 0),
        .variation = (int64_t)variation,
        .steps = steps_for(v, growth) + more,
        .limit_ns = HUNG_AFTER * v->stretch.wall_ns + more_ns + SLACK_NS +
                    (choice && c->trial->remedy.compiles ? COMPILING_NS : 0),
    };
    hs_attempt o = {.lap.workers_ahead = workers};
    if (growth > 1 && !v->stretch.is_whole)
        o.lap.most_samples = v->diagnosis->lap.samples * (double)v->stretch.steps;
    v->listener.doing(v->listener.context, hs_trial_name(c->trial), detail);
    hs_status status = hs_runner_run(v->runner, order, &o, err);
    if (!o.failure.len && !(o.lap.step_ns > 0))
        hs_text_add(&o.failure, "it took no step");
    if (o.failure.len && !choice)
        hs_text_add(&o.failure, "; and that was without the patch");
    c->failure = NULL;
    c->hung = o.log.timed_out && o.failure.len;
    if (status == HS_OK && (o.failure.len || o.failure.failed))
        status = hs_patcher_keep(&v->runner->patcher, &o.failure, &c->failure, err);
    *lap = o.lap;
    o.lap = (hs_lap){0};
    hs_attempt_free(&o);
    return status;
}

static bool has_time_for(const hs_venue *v, int64_t runs) {
    v->runner->out_of_time |= v->runner->deadline_ns - hs_now_ns() < runs * v->stretch.wall_ns;
    return !hs_runner_has_stopped(v->runner);
}

/* These runs count in no pair, since the best of several is likely to have been lucky. */
static hs_status choose(contest *c, const hs_offer *offer, hs_error *err) {
    const hs_venue *v = c->venue;
    hs_choice choices[HS_MOST_CHOICES];
    size_t len = 0, best = 0;
    for (; len < offer->len && !c->hung && !hs_runner_has_stopped(v->runner); len++) {
        hs_lap lap = {0};
        hs_choice *choice = &choices[len];
        *choice = offer->choices[len];
        hs_status status = run_lap(c, choice, 0, choice->title, &lap, err);
        hs_vec_free(&lap.losses);
        HS_TRY(status);
        choice->speedup = c->failure ? 0
                                     : hs_lap_speedup(&v->diagnosis->lap, &lap, growth_of(c, choice),
                                                      c->trial->remedy.reach);
        best = choice->speedup > CLEAR_LEAD * choices[best].speedup ? len : best;
        c->trial->reason = best == len ? c->failure : c->trial->reason;
    }
    for (size_t i = 0; i < len; i++)
        *(i == best ? &c->trial->chosen : &c->trial->others[i - (i > best)]) = choices[i];
    return HS_OK;
}

/* The patched run comes first and last by turns, so that a steady drift of the machine cancels out. */
static hs_status run_pairs(contest *c, hs_error *err) {
    hs_trial *trial = c->trial;
    hs_pairs *pairs = &c->pairs;
    *pairs = (hs_pairs){.effect = trial->chosen.effect,
                        .reach = c->trial->remedy.reach,
                        .growth = growth_of(c, &trial->chosen),
                        .repeated = &c->venue->diagnosis->lap};
    while (!trial->judgement.is_settled && has_time_for(c->venue, 2)) {
        for (size_t turn = 0; turn < HS_SIDES; turn++) {
            hs_side side = (pairs->len + turn) % 2 ? HS_BEFORE : HS_AFTER;
            char detail[200];
            snprintf(detail, sizeof detail, "%.150s; pair %zu, %s", trial->chosen.title, pairs->len + 1,
                     side == HS_AFTER ? "patched" : "unpatched");
            HS_TRY(run_lap(c, side == HS_AFTER ? &trial->chosen : NULL, pairs->len, detail,
                           &pairs->laps[pairs->len][side], err));
            if (hs_runner_has_stopped(c->venue->runner) || (trial->reason = c->failure))
                return HS_OK;
        }
        if (++pairs->len > 1)
            trial->judgement = hs_judge(pairs);
    }
    return HS_OK;
}

static hs_status hold(contest *c, const hs_offer *offer, hs_error *err) {
    const hs_venue *v = c->venue;
    hs_trial *trial = c->trial;
    trial->chosen = offer->choices[0];
    trial->steps = v->stretch.steps;
    bool has_time_to_choose = v->runner->deadline_ns - hs_now_ns() >
                              (int64_t)(offer->len + (size_t)HS_SIDES * HS_LEAST_PAIRS) * v->stretch.wall_ns;
    if (!has_time_for(v, (int64_t)2 * HS_SIDES))
        return HS_OK;
    if (offer->len > 1 && has_time_to_choose)
        HS_TRY(choose(c, offer, err));
    if (hs_runner_has_stopped(v->runner))
        return HS_OK;
    if (!trial->reason)
        HS_TRY(run_pairs(c, err));
    if (trial->reason)
        trial->judgement = (hs_judgement){.verdict = HS_FAILED, .speedup = {NAN, NAN, NAN}};
    else if (!trial->judgement.pairs)
        return HS_OK;
    HS_TRY(hs_patcher_diff(&v->runner->patcher, trial->base, trial->chosen.patches, &trial->patch, err));
    v->listener.judged(v->listener.context, trial);
    return HS_OK;
}

hs_status hs_trial_hold(const hs_venue *venue, const hs_offer *offer, hs_trial *trial, hs_error *err) {
    contest c = {venue, trial};
    hs_status status = hold(&c, offer, err);
    for (size_t i = 0; i < HS_MOST_PAIRS; i++)
        for (hs_side side = 0; side < HS_SIDES; side++)
            hs_vec_free(&c.pairs.laps[i][side].losses);
    return status;
}
