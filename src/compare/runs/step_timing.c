#include "compare/runs/step_timing.h"

#include <math.h>

/* A trace's first step is warm-up if it takes this many times the median. */
#define WARM_UP_RATIO 1.5

double hs_block_ns(const hs_block_mean *block) {
    double ns = 0;
    for (int phase = 0; phase < HS_PHASES; phase++)
        ns += block->phase_ns[phase];
    return fmax(ns, 1);
}

static int64_t trace_ns(const hs_analysis *a) {
    int64_t ns = hs_operators_span_ns(a);
    for (size_t i = 0; i < a->devices.len; i++)
        ns = hs_max(ns, a->devices.at[i].span_ns);
    return ns;
}

/* Averages the next `count` timed steps of the series, from `*next` on, and advances `*next` past them.
 * There must be as many. */
static hs_block_mean take_block(hs_series_id id, int64_t count, const hs_step **next) {
    hs_block_mean block = {0};
    const hs_step *step = *next;
    for (int64_t left = count; left; step++) {
        if (!step->timed || step->series != id)
            continue;
        for (int phase = 0; phase < HS_PHASES; phase++)
            block.phase_ns[phase] += hs_share(step->phase_ns[phase], count);
        left--;
    }
    *next = step;
    return block;
}

hs_step_timing hs_step_timing_of(const hs_analysis *a, hs_series_id id) {
    const hs_profile *p = a->profile;
    const hs_step_stats *series = &a->steps.series[id];
    const hs_observation *threads = hs_profile_observation(p, HS_OBS_THREADS);
    hs_step_timing t = {.steps = series->timed,
                        .samples = series->samples,
                        .thread = hs_thread_time_of(p),
                        .fault_share = hs_faulting_share(p),
                        .threads = threads ? threads->number : 0,
                        .workers = hs_max_workers(p),
                        .ranks = hs_max(1, p->world_size),
                        .on_device = a->devices.len || p->queue_delays.len};
    if (!t.steps && !p->recorded && id == HS_SERIES_MAIN) {
        t.whole.phase_ns[HS_PHASE_OTHER] = (double)trace_ns(a);
        t.steps = t.whole.phase_ns[HS_PHASE_OTHER] > 0;
    }
    if (!series->timed)
        return t;
    const hs_step *first = a->steps.list.at, *next = first;
    hs_block_mean first_step = take_block(id, 1, &next);
    if (!p->recorded && t.steps > 2 && hs_block_ns(&first_step) > WARM_UP_RATIO * (double)series->median_ns) {
        first = next;
        t.steps--;
    }
    next = first;
    t.whole = take_block(id, t.steps, &next);
    t.calibration_ns = hs_calibration_mean(p, first->start_ns, next[-1].end_ns);
    int64_t blocks = hs_min(t.steps, HS_MAX_TIMING_BLOCKS);
    for (int64_t i = 0; i < blocks; i++)
        t.blocks[t.block_count++] = take_block(id, (i + 1) * t.steps / blocks - i * t.steps / blocks, &first);
    return t;
}

hs_mean_timing hs_mean_timing_of(const hs_step_timing *runs, size_t len) {
    assert(len > 0);
    hs_mean_timing mean = {0};
    bool knows_samples = true;
    for (const hs_step_timing *run = runs; run < runs + len; run++) {
        if (!run->steps)
            return (hs_mean_timing){0};
        mean.steps += run->steps;
        mean.samples += run->samples;
        knows_samples &= run->samples > 0;
        for (int phase = 0; phase < HS_PHASES; phase++)
            mean.whole.phase_ns[phase] += run->whole.phase_ns[phase] / (double)len;
    }
    mean.samples = knows_samples ? mean.samples / (double)len : 0;
    return mean;
}
