/* trial.c: the stages of one trial.
 *
 *   1. Selection. With several candidates and time to spare, run each once and choose the fastest. Otherwise
 *      choose the first.
 *   2. Pairs. Run the job without and with the chosen patch. From the second pair on, judge all the pairs so
 *      far, and stop once the verdict is settled or the budget has no room for another pair. If a patch
 *      must keep the losses and a pair's differ, repeat each unpatched run to measure the job's
 * nondeterminism.
 *   3. Verdict. "failed" if the chosen candidate or a run of a pair failed; else the last result. With
 *      fewer than two pairs there is no verdict. */
#include "prove/trial.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>

/* A run counts as hung after this many times its expected length, plus the slack, plus the time to compile if
 * the patch compiles the model. */
enum { TIMEOUT_FACTOR = 3 };
#define TIMEOUT_SLACK_NS (10 * HS_SECOND)
#define COMPILE_TIMEOUT_NS (300 * HS_SECOND)
/* One run is a noisy measure, so a later, less likely candidate must beat the best so far by this factor. */
#define MIN_CANDIDATE_LEAD 1.1
/* The paired test needs this many pairs for any verdict. */
enum { MIN_JUDGED_PAIRS = 2 };

typedef struct {
    const hs_trial_context *context;
    hs_trial *trial;
    hs_pairs pairs;
    const char *last_failure; /* Why the latest run failed, or NULL. */
    bool last_run_hung;
} trial_state;

/* Returns the recorder's step limit for a run whose batch is `batch_ratio` times the diagnosis's. */
static int64_t step_limit(const hs_trial_context *context, double batch_ratio) {
    int64_t steps = context->length.steps;
    if (batch_ratio > 1) {
        /* The same samples take fewer steps, plus one for the partial batch that ends each pass. */
        int64_t passes = context->diagnosis->history.steps.at[steps - 1].passes;
        return hs_max(HS_MIN_STEPS, (int64_t)ceil((double)steps / batch_ratio) + passes + 2);
    }
    /* A job that is to run to its own end gets a limit that it should not reach. */
    return context->length.is_whole ? 2 * steps : steps;
}

/* Returns how many loader workers' prefetched batches to leave out of the timing. Workers prefetch during
 * warm-up, which makes the next steps look fast; only in a run of several epochs does a later wait cancel
 * that gain. The side without workers skips the same steps, since any job speeds up over its first steps. */
static int64_t prefetching_workers(const hs_trial_context *context, const hs_candidate *candidate) {
    if (context->length.has_rounds)
        return 0;
    return hs_max(context->diagnosis->history.workers, candidate->workers);
}

/* Returns the factor by which a candidate grows the training batch. */
static double training_batch_ratio(const hs_trial *trial, const hs_candidate *candidate) {
    return trial->fix_request.keeps_steps ? 1 : candidate->batch_ratio;
}

static hs_run_options plan_run(const trial_state *state, const hs_candidate *candidate, double batch_ratio,
                               int64_t workers) {
    const hs_trial_context *context = state->context;
    int64_t prefetch_steps = (HS_BATCHES_AHEAD + 1) * workers;
    int64_t prefetch_ns =
        (int64_t)((double)prefetch_steps * context->diagnosis->sample.step_ns * batch_ratio);
    hs_run_options options = {
        .patches = state->trial->base,
        .steps = step_limit(context, batch_ratio) + prefetch_steps,
        .timeout_ns = TIMEOUT_FACTOR * context->length.wall_ns + prefetch_ns + TIMEOUT_SLACK_NS,
    };
    if (candidate) {
        options.patches |= candidate->patches;
        if (state->trial->fix_request.compiles)
            options.timeout_ns += COMPILE_TIMEOUT_NS;
    }
    return options;
}

/* Times one run with `candidate`, or with only the base patches if that is NULL. Sets `last_failure` and
 * `last_run_hung`. The caller frees the losses of `*sample`, also after an error. */
static hs_status time_run(trial_state *state, const hs_candidate *candidate, size_t seed_variation,
                          const char *detail, hs_trial_sample *sample, hs_error *err) {
    const hs_trial_context *context = state->context;
    double batch_ratio = candidate ? training_batch_ratio(state->trial, candidate) : 1;
    int64_t workers = prefetching_workers(context, candidate ? candidate : &state->trial->chosen);
    hs_run_options options = plan_run(state, candidate, batch_ratio, workers);
    options.seed_variation = (int64_t)seed_variation;
    hs_run_result result = {0};
    result.sample.workers_ahead = workers;
    if (batch_ratio > 1 && !context->length.is_whole)
        result.sample.max_samples = context->diagnosis->sample.samples * (double)context->length.steps;

    context->listener.on_run(context->listener.context, hs_trial_name(state->trial), detail);
    hs_status status = hs_runner_run(context->runner, options, &result, err);

    hs_text *failure = &result.failure;
    bool took_steps = result.sample.step_ns > 0;
    if (!failure->len && !took_steps)
        hs_text_add(failure, "it took no step");
    if (failure->len && !candidate)
        hs_text_add(failure, "; and that was without the patch");
    state->last_failure = NULL;
    state->last_run_hung = result.supervisor.killed_job && failure->len;
    if (status == HS_OK && (failure->len || failure->failed))
        status = hs_patcher_intern(&context->runner->patcher, failure, &state->last_failure, err);

    *sample = result.sample;
    result.sample = (hs_trial_sample){0};
    hs_run_result_free(&result);
    return status;
}

static int64_t budget_left_ns(const hs_trial_context *context) {
    return context->runner->deadline_ns - hs_now_ns();
}

/* Stops the runner if the budget has no room for `pairs` more pairs. Returns whether the runner goes on. */
static bool check_budget(const hs_trial_context *context, int64_t pairs) {
    if (budget_left_ns(context) < pairs * HS_SIDES * context->length.wall_ns)
        context->runner->out_of_time = true;
    return !hs_runner_has_stopped(context->runner);
}

/* Runs each candidate once, up to the first that hangs, and sets the trial's `chosen` and `others`; also its
 * `reason`, if the chosen one failed. These runs count in no pair: the best of several is biased by luck. */
static hs_status select_candidate(trial_state *state, const hs_candidates *candidates, hs_error *err) {
    const hs_trial_context *context = state->context;
    hs_trial *trial = state->trial;
    hs_candidate measured[HS_MAX_CANDIDATES];
    size_t len = 0, best = 0;
    for (; len < candidates->len && !state->last_run_hung && !hs_runner_has_stopped(context->runner); len++) {
        hs_candidate *candidate = &measured[len];
        *candidate = candidates->at[len];
        hs_trial_sample sample = {0};
        hs_status status = time_run(state, candidate, 0, candidate->title, &sample, err);
        hs_vec_free(&sample.losses);
        HS_TRY(status);
        candidate->speedup = 0;
        if (!state->last_failure)
            candidate->speedup =
                hs_trial_sample_speedup(&context->diagnosis->sample, &sample,
                                        training_batch_ratio(trial, candidate), trial->fix_request.scope);
        if (len == 0 || candidate->speedup > MIN_CANDIDATE_LEAD * measured[best].speedup) {
            best = len;
            trial->reason = state->last_failure;
        }
    }
    size_t others_len = 0;
    for (size_t i = 0; i < len; i++) {
        if (i == best)
            trial->chosen = measured[i];
        else
            trial->others[others_len++] = measured[i];
    }
    return HS_OK;
}

/* Runs one side of the next pair. Both sides of a pair have the same seeds, and each pair has new ones. */
static hs_status run_side(trial_state *state, hs_side side, hs_error *err) {
    const hs_candidate *chosen = &state->trial->chosen;
    size_t pair = state->pairs.len;
    assert(pair < HS_MAX_PAIRS); /* The paired test settles at the last pair. */
    bool is_patched = side == HS_AFTER;
    char detail[200];
    snprintf(detail, sizeof detail, "%.150s; pair %zu, %s", chosen->title, pair + 1,
             is_patched ? "patched" : "unpatched");
    return time_run(state, is_patched ? chosen : NULL, pair, detail, &state->pairs.samples[pair][side], err);
}

/* Runs the unpatched side of the next pair again, and keeps only its losses. */
static hs_status run_repeat(trial_state *state, hs_error *err) {
    size_t pair = state->pairs.len;
    char detail[200];
    snprintf(detail, sizeof detail, "%.140s; pair %zu, unpatched again", state->trial->chosen.title,
             pair + 1);
    hs_trial_sample sample = {0};
    hs_status status = time_run(state, NULL, pair, detail, &sample, err);
    state->pairs.repeats[pair] = sample.losses;
    return status;
}

/* Runs the next pair, up to a run that fails or is cut short. The patched run goes first in every other pair,
 * so that a steady drift of the machine's speed cancels out. */
static hs_status run_pair(trial_state *state, hs_error *err) {
    size_t pair = state->pairs.len;
    for (size_t turn = 0; turn < HS_SIDES; turn++) {
        hs_side side = (pair + turn) % 2 ? HS_BEFORE : HS_AFTER;
        HS_TRY(run_side(state, side, err));
        if (state->last_failure || hs_runner_has_stopped(state->context->runner))
            return HS_OK;
    }
    return hs_pair_needs_repeat(&state->pairs, pair) ? run_repeat(state, err) : HS_OK;
}

/* Sets the trial's result, or its `reason` if a run fails. */
static hs_status run_pairs(trial_state *state, hs_error *err) {
    hs_trial *trial = state->trial;
    hs_pairs *pairs = &state->pairs;
    *pairs = (hs_pairs){
        .effect = trial->chosen.effect,
        .scope = trial->fix_request.scope,
        .batch_ratio = training_batch_ratio(trial, &trial->chosen),
    };
    while (!trial->result.is_settled && check_budget(state->context, 1)) {
        HS_TRY(run_pair(state, err));
        if (hs_runner_has_stopped(state->context->runner))
            return HS_OK;
        trial->reason = state->last_failure;
        if (trial->reason)
            return HS_OK;
        assert(pairs->len < HS_MAX_PAIRS);
        pairs->len++;
        if (pairs->len >= MIN_JUDGED_PAIRS)
            trial->result = hs_paired_test(pairs);
    }
    return HS_OK;
}

static hs_status run_stages(trial_state *state, const hs_candidates *candidates, hs_error *err) {
    const hs_trial_context *context = state->context;
    hs_trial *trial = state->trial;
    trial->chosen = candidates->at[0];
    trial->steps = context->length.steps;
    int64_t runs_with_selection = (int64_t)candidates->len + (int64_t)HS_SIDES * HS_MIN_PAIRS;
    bool has_time_to_select = budget_left_ns(context) > runs_with_selection * context->length.wall_ns;
    if (!check_budget(context, MIN_JUDGED_PAIRS))
        return HS_OK;
    if (candidates->len > 1 && has_time_to_select)
        HS_TRY(select_candidate(state, candidates, err));
    if (hs_runner_has_stopped(context->runner))
        return HS_OK;
    if (!trial->reason)
        HS_TRY(run_pairs(state, err));
    if (trial->reason)
        trial->result = (hs_trial_result){.verdict = HS_FAILED, .speedup = {NAN, NAN, NAN}};
    else if (!trial->result.pairs)
        return HS_OK;
    HS_TRY(
        hs_patcher_diff(&context->runner->patcher, trial->base, trial->chosen.patches, &trial->patch, err));
    context->listener.on_verdict(context->listener.context, trial);
    return HS_OK;
}

hs_status hs_trial_run(const hs_trial_context *context, const hs_candidates *candidates, hs_trial *trial,
                       hs_error *err) {
    assert(candidates->len >= 1 && candidates->len <= HS_MAX_CANDIDATES);
    assert(context->length.steps >= 1 &&
           (size_t)context->length.steps <= context->diagnosis->history.steps.len);
    assert(!trial->patch && !trial->reason);
    trial_state state = {.context = context, .trial = trial};
    hs_status status = run_stages(&state, candidates, err);
    for (size_t pair = 0; pair < HS_MAX_PAIRS; pair++) {
        for (hs_side side = 0; side < HS_SIDES; side++)
            hs_vec_free(&state.pairs.samples[pair][side].losses);
        hs_vec_free(&state.pairs.repeats[pair]);
    }
    return status;
}
