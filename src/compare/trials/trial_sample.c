#include "compare/trials/trial_sample.h"

#include "analyze/resources/cpu_contention.h"
#include "compare/trials/trial_length.h"

#include <math.h>

typedef struct {
    int64_t count, timed, ns, samples;
} total;

static double mean_ns(total t) {
    return hs_share(t.ns, t.timed);
}

static bool take_losses(hs_lap *lap, const hs_profile *p, int64_t until_ns) {
    lap->rank = p->rank;
    lap->losses.len = 0;
    for (size_t i = 0; i < p->training.losses.len && p->training.losses.at[i].time_ns <= until_ns; i++)
        if (!hs_vec_push(&lap->losses, p->training.losses.at[i].value))
            return false;
    return true;
}

static void take_pace(hs_lap *lap, const hs_analysis *a, double step_ns, int64_t until_ns) {
    const int64_t *phase_ns = a->steps.series[HS_SERIES_MAIN].phase_ns;
    double yardstick_ns = hs_yardstick_mean(a->profile, 0, until_ns);
    lap->step_ns = step_ns;
    lap->on_core = yardstick_ns > 0 ? hs_thread_time_of(a->profile).ran : 0;
    lap->witness_ns[HS_PATCH_AFFECTS_MODEL] = yardstick_ns;
    lap->witness_ns[HS_SPARES_MODEL] = (double)(phase_ns[HS_PHASE_FORWARD] + phase_ns[HS_PHASE_BACKWARD]);
}

/* Workers make batches while the first steps warm up, and then deliver one each, all at once. So the steps to
 * time begin after those batches, and are a multiple of the workers. */
static int64_t head_start(const hs_analysis *a, int64_t workers) {
    int64_t count = 0;
    for (size_t i = 0; i < a->steps.list.len; i++)
        count += a->steps.list.at[i].whole && a->steps.list.at[i].series == HS_SERIES_MAIN;
    int64_t rest = count - HS_BATCHES_AHEAD * workers - 1;
    return !workers ? 0 : rest >= workers ? count - rest + rest % workers : count / 2;
}

bool hs_lap_add_rank(hs_lap *lap, const hs_analysis *a, bool is_cut) {
    const hs_profile *p = a->profile;
    total totals[HS_SERIES_COUNT] = {0}, *training = &totals[HS_SERIES_MAIN];
    int64_t until_ns = 0, samples = 0, skipped = head_start(a, lap->workers_ahead);
    for (size_t i = 0; i < a->steps.list.len; i++) {
        const hs_step *step = &a->steps.list.at[i];
        total *t = &totals[step->series];
        t->count += step->whole;
        bool is_early = t == training && t->count <= skipped;
        if (step->timed && !is_early)
            *t = (total){t->count, t->timed + 1, t->ns + hs_step_dur_ns(step), t->samples + step->samples};
        if (!step->whole || t != training)
            continue;
        until_ns = step->end_ns;
        samples += is_early ? 0 : step->samples;
        if (lap->most_samples > 0 && (double)samples >= lap->most_samples &&
            t->count >= skipped + HS_LEAST_STEPS)
            break;
    }
    total evaluation = totals[HS_SERIES_EVALUATION];
    double evaluations = hs_share(evaluation.count, training->count - is_cut);
    double step_ns = mean_ns(*training) + evaluations * mean_ns(evaluation);
    if (step_ns > lap->step_ns)
        take_pace(lap, a, step_ns, until_ns);
    lap->peak_bytes = hs_max(lap->peak_bytes, p->peak_rss_bytes);
    uint32_t device = p->gauges.list.len ? p->gauges.list.at->device : HS_NONE;
    lap->device_bytes =
        hs_max(lap->device_bytes, hs_gauge_of(&p->gauges, HS_GAUGE_PEAK_ALLOCATED, device)->peak);
    if (lap->steps && p->rank >= lap->rank)
        return true;
    lap->steps = training->count;
    lap->samples = hs_share(training->samples, training->timed);
    return take_losses(lap, p, until_ns);
}

double hs_lap_step_like(const hs_lap *lap, const hs_lap *other, hs_patch_scope reach) {
    double own_ns = lap->witness_ns[reach], others_ns = other->witness_ns[reach];
    return lap->step_ns * (own_ns > 0 && others_ns > 0 ? pow(others_ns / own_ns, lap->on_core) : 1);
}

/* Losses are sampled by their step's number, but for a run's last. */
static size_t common_len(const hs_losses *a, const hs_losses *b) {
    size_t len = a->len < b->len ? a->len : b->len;
    return len - (len > 1 && a->len != b->len);
}

static double apart(double a, double b) {
    return isfinite(a) && isfinite(b) ? fabs(a - b) : isfinite(a) || isfinite(b) ? INFINITY : 0;
}

static double relative(double gap, const hs_losses *losses, size_t len) {
    double sum = 0;
    for (size_t i = 0; i < len; i++)
        sum += isfinite(losses->at[i]) ? fabs(losses->at[i]) : 0;
    return gap > 0 ? gap * (double)len / sum : 0;
}

double hs_losses_gap(const hs_losses *a, const hs_losses *b) {
    size_t len = common_len(a, b);
    double widest = 0;
    for (size_t i = 0; i < len; i++)
        widest = fmax(widest, apart(a->at[i], b->at[i]));
    return relative(widest, a, len);
}

size_t hs_losses_means(const hs_losses *losses, size_t len, double *means, size_t parts) {
    parts = len < parts ? len : parts;
    for (size_t part = 0; part < parts; part++) {
        size_t first = part * len / parts, end = (part + 1) * len / parts;
        means[part] = 0;
        for (size_t i = first; i < end; i++)
            means[part] += losses->at[i] / (double)(end - first);
    }
    return parts;
}

double hs_losses_distance(const hs_losses *a, const hs_losses *b) {
    enum { PARTS = 10 };
    double left[PARTS], right[PARTS], squares = 0;
    size_t len = common_len(a, b), parts = hs_losses_means(a, len, left, PARTS);
    hs_losses_means(b, len, right, PARTS);
    for (size_t i = 0; i < parts; i++)
        squares += pow(apart(left[i], right[i]), 2) / (double)parts;
    return relative(sqrt(squares), a, len);
}
