/* slowdown_trend.c: divides the timed training steps into equal parts, and compares the parts' lower
 * quartiles, which occasional slow steps do not move. The hard case to rule out is another job that starts on
 * the machine. */
#include "analyze/steps/slowdown_trend.h"

#include "base/stats.h"

#include <math.h>

enum { PARTS = 8, MIN_STEPS_PER_PART = 3, MIN_RISES = 3 };
/* The last part must be slower than the first by this factor, and by this time for each step. */
#define MIN_FACTOR 1.5
#define MIN_RISE_NS (HS_MS / 2)
/* The time that the slowdown must cost in all. Over a shorter time, any noise can look like a trend. */
#define MIN_TOTAL_LOSS_NS (200 * HS_MS)
/* In place of a phase: the whole step, without its waits in collectives. */
#define WHOLE_STEP HS_PHASES

typedef struct {
    const hs_steps *steps;
    size_t starts[PARTS + 1]; /* Part i is the steps from index starts[i] up to starts[i + 1]. */
    int64_t *scratch;         /* Room for the timed steps of one part. */
} run_parts;

static int64_t part_quantile_ns(const run_parts *p, int part, hs_phase phase, double share) {
    assert(part >= 0 && part < PARTS);
    size_t len = 0;
    for (size_t i = p->starts[part]; i < p->starts[part + 1]; i++) {
        const hs_step *step = &p->steps->list.at[i];
        if (!hs_step_is_timed_main(step))
            continue;
        p->scratch[len] = phase == WHOLE_STEP ? hs_step_dur_ns(step) - step->wait_ns : step->phase_ns[phase];
        len++;
    }
    return hs_quantile(p->scratch, len, share);
}

/* Another job on the machine slows the steps in one jump, and may stop again. A fault in the script raises
 * the level in several increments, none of which is most of the rise, and never lets it fall much. */
static bool rises_steadily(const double levels[PARTS]) {
    double total_rise = levels[PARTS - 1] - levels[0];
    int rises = 0;
    for (int part = 1; part < PARTS; part++) {
        double change = levels[part] - levels[part - 1];
        if (change < -total_rise / 6 || change > total_rise * 2 / 3)
            return false;
        if (change > total_rise / 12)
            rises++;
    }
    return rises >= MIN_RISES;
}

/* Whether a phase grows steadily relative to the rest of the step. Another job slows all phases alike, so its
 * noise cancels in this ratio. */
static bool phase_outgrows_rest(const run_parts *p, hs_phase phase, const double step_ns[PARTS]) {
    double ratios[PARTS];
    for (int part = 0; part < PARTS; part++) {
        double phase_ns = (double)part_quantile_ns(p, part, phase, 0.25);
        ratios[part] = phase_ns / fmax(step_ns[part] - phase_ns, 1);
    }
    return 1 + ratios[PARTS - 1] >= MIN_FACTOR * (1 + ratios[0]) && rises_steadily(ratios);
}

static bool slows_down(const run_parts *p) {
    double step_ns[PARTS];
    for (int part = 0; part < PARTS; part++)
        step_ns[part] = (double)part_quantile_ns(p, part, WHOLE_STEP, 0.25);
    if (step_ns[PARTS - 1] < step_ns[0] * MIN_FACTOR || step_ns[PARTS - 1] - step_ns[0] < (double)MIN_RISE_NS)
        return false;
    if (rises_steadily(step_ns))
        return true;
    for (hs_phase phase = 0; phase < HS_PHASES; phase++)
        if (phase_outgrows_rest(p, phase, step_ns))
            return true;
    return false;
}

static int64_t max_samples(const run_parts *p, int part) {
    int64_t samples = 0;
    for (size_t i = p->starts[part]; i < p->starts[part + 1]; i++)
        if (hs_step_is_timed_main(&p->steps->list.at[i]))
            samples = hs_max(samples, p->steps->list.at[i].samples);
    return samples;
}

/* A batch size that grows on purpose, as in a warm-up, explains the slower steps. */
static bool batch_grows(const run_parts *p) {
    int64_t first = max_samples(p, 0), last = max_samples(p, PARTS - 1);
    return first && last >= hs_scale(first, MIN_FACTOR);
}

static void describe_trend(const run_parts *p, hs_slowdown_trend *trend) {
    const hs_step_stats *stats = &p->steps->series[HS_SERIES_MAIN];
    trend->first_ns = part_quantile_ns(p, 0, WHOLE_STEP, 0.5);
    trend->last_ns = part_quantile_ns(p, PARTS - 1, WHOLE_STEP, 0.5);
    int64_t quick_step_ns = part_quantile_ns(p, 0, WHOLE_STEP, 0.25);
    trend->saving = stats->run_share * (1 - hs_share(quick_step_ns, stats->mean_ns - stats->wait_ns));
    for (hs_phase phase = 0; phase < HS_PHASES; phase++) {
        int64_t first_ns = part_quantile_ns(p, 0, phase, 0.5);
        int64_t last_ns = part_quantile_ns(p, PARTS - 1, phase, 0.5);
        if (last_ns - first_ns > trend->phase_last_ns - trend->phase_first_ns) {
            trend->phase = phase;
            trend->phase_first_ns = first_ns;
            trend->phase_last_ns = last_ns;
        }
    }
}

bool hs_slowdown_trend_measure(const hs_steps *steps, hs_slowdown_trend *trend) {
    int64_t timed = steps->series[HS_SERIES_MAIN].timed;
    *trend = (hs_slowdown_trend){0};
    if (timed < (int64_t)PARTS * MIN_STEPS_PER_PART)
        return true;
    run_parts p = {.steps = steps, .scratch = hs_new(int64_t, timed / PARTS + 1)};
    if (!p.scratch)
        return false;
    int64_t seen = 0;
    for (size_t i = 0; i < steps->list.len; i++) {
        if (!hs_step_is_timed_main(&steps->list.at[i]))
            continue;
        int64_t part = seen * PARTS / timed;
        p.starts[part + 1] = i + 1;
        seen++;
    }
    assert(seen == timed);
    if (slows_down(&p) && !batch_grows(&p))
        describe_trend(&p, trend);
    /* A linear rise costs half of its height in the mean step. */
    if ((trend->last_ns - trend->first_ns) * timed < 2 * MIN_TOTAL_LOSS_NS)
        *trend = (hs_slowdown_trend){0};
    free(p.scratch);
    return true;
}
