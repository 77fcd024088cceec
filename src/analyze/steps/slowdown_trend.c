#include "analyze/steps/slowdown_trend.h"

#include "base/stats.h"

#include <math.h>

enum { PARTS = 8, LEAST_IN_PART = 3, LEAST_RISES = 3 };
#define LEAST_FACTOR 1.5
#define LEAST_RISE_NS (HS_MS / 2)
#define LEAST_LOSS_NS (200 * HS_MS)

typedef struct {
    const hs_steps *steps;
    size_t starts[PARTS + 1]; /* In the list of steps. */
    int64_t *scratch;
} parts;

static bool counts(const hs_step *step) {
    return step->timed && step->series == HS_SERIES_MAIN;
}

/* Of a phase, or with HS_PHASES of the whole step. */
static int64_t quantile(const parts *p, int part, hs_phase phase, double share) {
    size_t len = 0;
    for (size_t i = p->starts[part]; i < p->starts[part + 1]; i++) {
        const hs_step *step = &p->steps->list.at[i];
        if (counts(step))
            p->scratch[len++] =
                phase == HS_PHASES ? hs_step_dur_ns(step) - step->wait_ns : step->phase_ns[phase];
    }
    return hs_quantile(p->scratch, len, share);
}

/* A neighbour on the machine slows steps at once, and lets go again; a fault rises by stages, and never falls
 * back. */
static bool rises_steadily(const double *levels) {
    double rise = levels[PARTS - 1] - levels[0];
    int rises = 0;
    for (int part = 1; part < PARTS; part++) {
        double change = levels[part] - levels[part - 1];
        if (change < -rise / 6 || change > rise * 2 / 3)
            return false;
        rises += change > rise / 12;
    }
    return rises >= LEAST_RISES;
}

/* A neighbour also slows all phases alike, so one phase's growth shows best against the others. */
static bool drifts(const parts *p) {
    double whole[PARTS], against_rest[PARTS];
    for (int part = 0; part < PARTS; part++)
        whole[part] = (double)quantile(p, part, HS_PHASES, 0.25);
    if (whole[PARTS - 1] < whole[0] * LEAST_FACTOR || whole[PARTS - 1] - whole[0] < (double)LEAST_RISE_NS)
        return false;
    bool found = rises_steadily(whole);
    for (hs_phase phase = 0; !found && phase < HS_PHASES; phase++) {
        for (int part = 0; part < PARTS; part++) {
            double own = (double)quantile(p, part, phase, 0.25);
            against_rest[part] = own / fmax(whole[part] - own, 1);
        }
        found = 1 + against_rest[PARTS - 1] >= LEAST_FACTOR * (1 + against_rest[0]) &&
                rises_steadily(against_rest);
    }
    return found;
}

/* A batch that grows on purpose, as in a warm-up, explains its own time. */
static bool batch_grows(const parts *p) {
    int64_t samples[2] = {0};
    for (int end = 0; end < 2; end++)
        for (size_t i = p->starts[end ? PARTS - 1 : 0]; i < p->starts[end ? PARTS : 1]; i++)
            samples[end] =
                hs_max(samples[end], counts(&p->steps->list.at[i]) ? p->steps->list.at[i].samples : 0);
    return samples[0] && samples[1] >= hs_scale(samples[0], LEAST_FACTOR);
}

static void describe(const parts *p, hs_drift *drift) {
    const hs_series *series = &p->steps->series[HS_SERIES_MAIN];
    drift->first_ns = quantile(p, 0, HS_PHASES, 0.5);
    drift->last_ns = quantile(p, PARTS - 1, HS_PHASES, 0.5);
    drift->saving = series->run_share *
                    (1 - hs_share(quantile(p, 0, HS_PHASES, 0.25), series->mean_ns - series->wait_ns));
    for (hs_phase phase = 0; phase < HS_PHASES; phase++) {
        int64_t first_ns = quantile(p, 0, phase, 0.5), last_ns = quantile(p, PARTS - 1, phase, 0.5);
        if (last_ns - first_ns > drift->phase_last_ns - drift->phase_first_ns) {
            drift->phase = phase;
            drift->phase_first_ns = first_ns;
            drift->phase_last_ns = last_ns;
        }
    }
}

bool hs_drift_measure(const hs_steps *steps, hs_drift *drift) {
    int64_t timed = steps->series[HS_SERIES_MAIN].timed, seen = 0;
    *drift = (hs_drift){0};
    if (timed < (int64_t)PARTS * LEAST_IN_PART)
        return true;
    parts p = {steps, .scratch = hs_new(int64_t, timed / PARTS + 1)};
    if (!p.scratch)
        return false;
    for (size_t i = 0; i < steps->list.len; i++)
        if (counts(&steps->list.at[i]))
            p.starts[seen++ * PARTS / timed + 1] = i + 1;
    if (drifts(&p) && !batch_grows(&p))
        describe(&p, drift);
    /* Over a moment, anything on the machine can look like a trend. */
    if ((drift->last_ns - drift->first_ns) * timed < 2 * LEAST_LOSS_NS)
        *drift = (hs_drift){0};
    free(p.scratch);
    return true;
}
