#include "analyze/steps/step_stats.h"

#include "base/stats.h"

/* The steps that are the least upset; the first pays for set-up. */
static void choose_steps(hs_steps *steps, hs_series_id id, bool warms_up) {
    hs_series *series = &steps->series[id];
    hs_upset least = HS_UPSETS;
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        if (!step->whole || step->series != id)
            continue;
        step->upset = !series->count++ && warms_up ? HS_FIRST : step->upset;
        least = step->upset < least ? step->upset : least;
    }
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        if (step->whole && step->series == id && (step->timed = step->upset == least))
            series->slowed |= least == HS_PROFILED || step->window != HS_NONE;
    }
}

void hs_series_average(const hs_steps *steps, hs_series_id id, size_t first, int64_t *durations,
                       hs_series *series) {
    int64_t total_ns = 0, samples = 0;
    for (size_t i = first; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        if (!step->timed || step->series != id)
            continue;
        total_ns += durations[series->timed++] = hs_step_dur_ns(step);
        samples += step->samples;
        series->wrapper_ns += step->wrapper_ns;
        series->wait_ns += step->wait_ns;
        for (int phase = 0; phase < HS_PHASES; phase++)
            series->phase_ns[phase] += step->phase_ns[phase];
    }
    if (!series->timed)
        return;
    series->mean_ns = total_ns / series->timed;
    series->wrapper_ns /= series->timed;
    series->wait_ns /= series->timed;
    series->samples = hs_share(samples, series->timed);
    series->median_ns = hs_quantile(durations, (size_t)series->timed, 0.5);
    series->p95_ns = hs_quantile(durations, (size_t)series->timed, 0.95);
    series->p99_ns = hs_quantile(durations, (size_t)series->timed, 0.99);
    for (int phase = 0; phase < HS_PHASES; phase++)
        series->phase_ns[phase] /= series->timed;
}

bool hs_series_measure(hs_steps *steps, bool warms_up) {
    int64_t *durations = hs_new(int64_t, steps->list.len);
    if (!durations)
        return false;
    double run_ns = 0;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++) {
        choose_steps(steps, id, warms_up);
        hs_series_average(steps, id, 0, durations, &steps->series[id]);
        run_ns += (double)steps->series[id].mean_ns * (double)steps->series[id].count;
    }
    for (hs_series_id id = 0; run_ns > 0 && id < HS_SERIES_COUNT; id++)
        steps->series[id].run_share =
            (double)steps->series[id].mean_ns * (double)steps->series[id].count / run_ns;
    free(durations);
    return true;
}
