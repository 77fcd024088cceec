/* step_stats.c: a series is timed on its least perturbed steps, so a run always has timings if it
 * has a step. */
#include "analyze/steps/step_stats.h"

#include "base/stats.h"

/* Counts the complete steps of a series, and sets `timed` in those with the mildest perturbation. */
static void choose_timed_steps(hs_steps *steps, hs_series_id id, bool first_is_warmup) {
    hs_step_stats *stats = &steps->series[id];
    hs_perturbation mildest = HS_PERTURBATIONS;
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        if (!step->whole || step->series != id)
            continue;
        if (first_is_warmup && stats->count == 0)
            step->perturbation = HS_PERTURBATION_WARMUP;
        stats->count++;
        if (step->perturbation < mildest)
            mildest = step->perturbation;
    }
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        if (!step->whole || step->series != id || step->perturbation != mildest)
            continue;
        step->timed = true;
        if (mildest == HS_PERTURBATION_PROFILED || step->window != HS_NONE)
            stats->slowed = true;
    }
}

void hs_step_stats_summarize(const hs_steps *steps, hs_series_id id, size_t first, int64_t *durations_ns,
                             hs_step_stats *stats) {
    assert(stats->timed == 0);
    int64_t total_ns = 0, samples = 0;
    for (size_t i = first; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        if (!step->timed || step->series != id)
            continue;
        int64_t dur_ns = hs_step_dur_ns(step);
        durations_ns[stats->timed++] = dur_ns;
        total_ns += dur_ns;
        samples += step->samples;
        stats->wrapper_ns += step->wrapper_ns;
        stats->wait_ns += step->wait_ns;
        stats->replay_ns += step->replay_ns;
        for (int phase = 0; phase < HS_PHASES; phase++)
            stats->phase_ns[phase] += step->phase_ns[phase];
    }
    if (!stats->timed)
        return;
    stats->mean_ns = total_ns / stats->timed;
    stats->wrapper_ns /= stats->timed;
    stats->wait_ns /= stats->timed;
    stats->replay_ns /= stats->timed;
    stats->samples = hs_share(samples, stats->timed);
    stats->median_ns = hs_quantile(durations_ns, (size_t)stats->timed, 0.5);
    stats->p95_ns = hs_quantile(durations_ns, (size_t)stats->timed, 0.95);
    stats->p99_ns = hs_quantile(durations_ns, (size_t)stats->timed, 0.99);
    for (int phase = 0; phase < HS_PHASES; phase++)
        stats->phase_ns[phase] /= stats->timed;
}

/* How long the series would take if none of its steps were perturbed. */
static double estimated_total_ns(const hs_step_stats *stats) {
    return (double)stats->mean_ns * (double)stats->count;
}

bool hs_step_stats_measure(hs_steps *steps, bool first_is_warmup) {
    int64_t *durations_ns = hs_new(int64_t, steps->list.len);
    if (!durations_ns)
        return false;
    double run_ns = 0;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        hs_step_stats *stats = &steps->series[id];
        choose_timed_steps(steps, id, first_is_warmup);
        hs_step_stats_summarize(steps, id, 0, durations_ns, stats);
        assert((stats->timed > 0) == (stats->count > 0));
        run_ns += estimated_total_ns(stats);
    }
    for (hs_series_id id = 0; run_ns > 0 && id < HS_SERIES_COUNT; id++)
        steps->series[id].run_share = estimated_total_ns(&steps->series[id]) / run_ns;
    free(durations_ns);
    return true;
}
