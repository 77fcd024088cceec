/* trial_sample.c: measures one run of a trial from the analyses of its ranks. */
#include "compare/trials/trial_sample.h"

#include "analyze/resources/cpu_contention.h"
#include "compare/trials/trial_length.h"

#include <math.h>

typedef struct {
    int64_t count; /* Whole steps. */
    int64_t timed; /* The steps that `ns` and `samples` are summed over. */
    int64_t ns, samples;
} series_total;

static double mean_ns(series_total total) {
    return hs_share(total.ns, total.timed);
}

static bool take_losses(hs_trial_sample *sample, const hs_profile *p, int64_t until_ns) {
    sample->losses.len = 0;
    for (size_t i = 0; i < p->training.losses.len && p->training.losses.at[i].time_ns <= until_ns; i++)
        if (!hs_vec_push(&sample->losses, p->training.losses.at[i].value))
            return false;
    return true;
}

static void take_timing(hs_trial_sample *sample, const hs_analysis *a, double step_ns, int64_t until_ns) {
    const int64_t *phase_ns = a->steps.series[HS_SERIES_MAIN].phase_ns;
    double calibration_ns = hs_calibration_mean(a->profile, 0, until_ns);
    sample->step_ns = step_ns;
    sample->cpu_share = calibration_ns > 0 ? hs_thread_time_of(a->profile).ran : 0;
    sample->control_ns[HS_PATCH_AFFECTS_MODEL] = calibration_ns;
    sample->control_ns[HS_PATCH_KEEPS_MODEL] =
        (double)(phase_ns[HS_PHASE_FORWARD] + phase_ns[HS_PHASE_BACKWARD]);
}

static void take_peaks(hs_trial_sample *sample, const hs_profile *p) {
    uint32_t device = p->gauges.list.len ? p->gauges.list.at->device : HS_NONE;
    sample->peak_bytes = hs_max(sample->peak_bytes, p->peak_rss_bytes);
    sample->device_bytes =
        hs_max(sample->device_bytes, hs_gauge_of(&p->gauges, HS_GAUGE_PEAK_ALLOCATED, device)->peak);
}

/* Returns how many training steps to leave untimed. Workers prefetch batches while the first steps warm up,
 * and later deliver in bursts of one batch each. So the timed steps begin after the prefetched batches, and
 * their number is a multiple of the workers. A run too short for that is timed over its second half. */
static int64_t steps_to_skip(const hs_analysis *a, int64_t workers) {
    if (!workers)
        return 0;
    int64_t count = 0;
    for (size_t i = 0; i < a->steps.list.len; i++)
        count += a->steps.list.at[i].whole && a->steps.list.at[i].series == HS_SERIES_MAIN;
    int64_t after_prefetch = count - HS_BATCHES_AHEAD * workers - 1;
    if (after_prefetch < workers)
        return count / 2;
    int64_t timed = after_prefetch - after_prefetch % workers;
    return count - timed;
}

/* Adds up the steps that the sample's options let count. Returns when the last such training step ended. */
static int64_t sum_steps(const hs_trial_sample *sample, const hs_analysis *a,
                         series_total totals[HS_SERIES_COUNT]) {
    int64_t until_ns = 0, samples = 0, skipped = steps_to_skip(a, sample->workers_ahead);
    for (size_t i = 0; i < a->steps.list.len; i++) {
        const hs_step *step = &a->steps.list.at[i];
        series_total *total = &totals[step->series];
        total->count += step->whole;
        bool is_training = step->series == HS_SERIES_MAIN;
        bool is_skipped = is_training && total->count <= skipped;
        if (step->timed && !is_skipped) {
            total->timed++;
            total->ns += hs_step_dur_ns(step);
            total->samples += step->samples;
        }
        if (!step->whole || !is_training)
            continue;
        until_ns = step->end_ns;
        if (!is_skipped)
            samples += step->samples;
        bool has_enough_samples = sample->max_samples > 0 && (double)samples >= sample->max_samples;
        if (has_enough_samples && total->count >= skipped + HS_MIN_STEPS)
            break;
    }
    return until_ns;
}

bool hs_trial_sample_add_rank(hs_trial_sample *sample, const hs_analysis *a, bool is_cut) {
    assert(a->stage == HS_STAGE_ALL);
    const hs_profile *p = a->profile;
    series_total totals[HS_SERIES_COUNT] = {0};
    int64_t until_ns = sum_steps(sample, a, totals);
    series_total training = totals[HS_SERIES_MAIN], evaluation = totals[HS_SERIES_EVALUATION];
    double evaluations_per_step = hs_share(evaluation.count, training.count - is_cut);
    double step_ns = mean_ns(training) + evaluations_per_step * mean_ns(evaluation);
    if (step_ns > sample->step_ns)
        take_timing(sample, a, step_ns, until_ns);
    take_peaks(sample, p);
    bool is_lowest_rank = !sample->steps || p->rank < sample->rank;
    if (!is_lowest_rank)
        return true;
    sample->rank = p->rank;
    sample->steps = training.count;
    sample->samples = hs_share(training.samples, training.timed);
    return take_losses(sample, p, until_ns);
}

double hs_trial_sample_adjusted_ns(const hs_trial_sample *sample, const hs_trial_sample *reference,
                                   hs_patch_scope scope) {
    assert(scope < HS_PATCH_SCOPES);
    double own_ns = sample->control_ns[scope], reference_ns = reference->control_ns[scope];
    /* Only the time on a core scales with the machine's speed. */
    double factor = own_ns > 0 && reference_ns > 0 ? pow(reference_ns / own_ns, sample->cpu_share) : 1;
    return sample->step_ns * factor;
}
