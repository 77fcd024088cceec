/* step_change.c: every estimate here is the logarithm of a time, or of a ratio of times. */
#include "compare/runs/step_change.h"

#include "compare/paired.h"

#include <math.h>

/* The standard deviation between two processes of one job, however steady each is. */
#define PAIR_NOISE 0.04
/* Batch sizes within this factor are the same. */
#define SAME_BATCH 1.1
/* The other phases show the machine's speed only if they are this share of the step, and if they moved as the
 * calibration did: within these standard errors of the whole step's change, and within this factor. */
#define MIN_CONTROL_SHARE 0.2
#define MAX_DRIFT_ERRORS 3
#define MAX_DRIFT_RATIO 1.5

static hs_estimate with_noise(hs_estimate estimate, double deviation) {
    return hs_estimate_minus(estimate, (hs_estimate){0, deviation, INFINITY});
}

/* Threads, workers and ranks slow down the calibration and the phases, just as other jobs do. */
static bool parallelism_differs(const hs_step_timings *runs, const hs_step_timing *first) {
    for (const hs_step_timing *run = runs->at; run != hs_vec_end(runs); run++)
        if (run->threads && first->threads &&
            (run->threads != first->threads || run->workers != first->workers || run->ranks != first->ranks))
            return true;
    return false;
}

static bool are_calibrated(const hs_step_timings *runs) {
    for (size_t i = 0; i < runs->len; i++)
        if (!(runs->at[i].calibration_ns > 0))
            return false;
    return true;
}

static double mean_core_share(const hs_step_timings *runs) {
    double sum = 0;
    for (size_t i = 0; i < runs->len; i++)
        sum += runs->at[i].thread.ran;
    return sum / (double)runs->len;
}

/* How slow the machine was, up to a constant. `core_share` is the share of a step that slows down with the
 * calibration, or 0 to go by the clock alone. */
static double slowness(const hs_step_timing *run, double core_share) {
    return core_share > 0 ? core_share * log(run->calibration_ns) : 0;
}

static double mean_slowness(const hs_step_timings *runs, double core_share) {
    double sum = 0;
    for (size_t i = 0; i < runs->len; i++)
        sum += slowness(&runs->at[i], core_share);
    return sum / (double)runs->len;
}

/* The run's mean step without the machine's slowness. Its error is that of the blocks' mean, with half the
 * variance of a pair. */
static hs_estimate step_time(const hs_step_timing *run, double core_share) {
    hs_running_stats logs = {0};
    for (size_t i = 0; i < run->block_count; i++)
        hs_running_stats_add(&logs, log(hs_block_ns(&run->blocks[i])));
    hs_estimate time = logs.count > 1 ? hs_estimate_mean(&logs, 0) : (hs_estimate){.dof = INFINITY};
    time.value = log(hs_block_ns(&run->whole)) - slowness(run, core_share);
    return with_noise(time, PAIR_NOISE / M_SQRT2);
}

static hs_estimate pair_change(const hs_step_timing *before, const hs_step_timing *after, double core_share) {
    return hs_estimate_minus(step_time(after, core_share), step_time(before, core_share));
}

/* Several runs */

static hs_estimate paired_change(const hs_step_timings *before, const hs_step_timings *after,
                                 double core_share) {
    hs_estimate pairs[HS_MAX_RUNS];
    for (size_t i = 0; i < before->len; i++)
        pairs[i] = pair_change(&before->at[i], &after->at[i], core_share);
    return hs_paired_mean(pairs, before->len);
}

static hs_estimate mean_step_time(const hs_step_timings *runs, double core_share) {
    hs_estimate times[HS_MAX_RUNS];
    for (size_t i = 0; i < runs->len; i++)
        times[i] = step_time(&runs->at[i], core_share);
    return hs_paired_mean(times, runs->len);
}

/* Welch's test. A lone run is taken to vary as much as a run of the other side, or more if it shows more. */
static hs_estimate unpaired_change(const hs_step_timings *before, const hs_step_timings *after,
                                   double core_share) {
    hs_estimate earlier = mean_step_time(before, core_share), later = mean_step_time(after, core_share);
    hs_estimate change = hs_estimate_minus(later, earlier);
    if (before->len > 1 && after->len > 1)
        return change;
    hs_estimate several = before->len > 1 ? earlier : later;
    /* The mean of n runs has the variance s²/n and the lone run s², which is n + 1 times the first in all. */
    double borrowed_error = several.error * sqrt((double)(before->len + after->len));
    return (hs_estimate){change.value, fmax(borrowed_error, change.error), several.dof};
}

/* One run on each side */

/* Drift does not average out within a run, which may be as far off as its blocks are from each other. */
static double block_spread(const hs_step_timing *run) {
    double logs[HS_MAX_TIMING_BLOCKS];
    for (size_t i = 0; i < run->block_count; i++)
        logs[i] = log(hs_block_ns(&run->blocks[i]));
    return run->block_count ? hs_robust_deviation(logs, run->block_count) : 0;
}

static hs_estimate lone_pair_change(const hs_step_timing *before, const hs_step_timing *after,
                                    double core_share) {
    return with_noise(pair_change(before, after, core_share),
                      hypot(block_spread(before), block_spread(after)));
}

static double ns_without(const hs_block_mean *block, int phase) {
    return fmax(hs_block_ns(block) - block->phase_ns[phase], 1);
}

static double share_without(const hs_block_mean *block, int phase) {
    return ns_without(block, phase) / hs_block_ns(block);
}

/* The step as a multiple of its other phases, which the machine's speed does not change. */
static hs_estimate step_over_others(const hs_step_timing *run, int phase) {
    hs_running_stats logs = {0};
    for (size_t i = 0; i < run->block_count; i++)
        hs_running_stats_add(&logs, -log(share_without(&run->blocks[i], phase)));
    hs_estimate multiple = hs_estimate_mean(&logs, 0);
    multiple.value = -log(share_without(&run->whole, phase));
    return multiple;
}

/* The change if only `phase` has changed, and the others moved with the machine, by `drift`. What the others
 * moved apart from that, as a share of the step, adds to the error. */
static hs_estimate phase_change(const hs_step_timing *before, const hs_step_timing *after, int phase,
                                double drift) {
    double residual_ns = 0;
    for (int other = 0; other < HS_PHASES; other++)
        if (other != phase)
            residual_ns =
                hypot(residual_ns, after->whole.phase_ns[other] / exp(drift) - before->whole.phase_ns[other]);
    hs_estimate change = hs_estimate_minus(step_over_others(after, phase), step_over_others(before, phase));
    return with_noise(change, hypot(PAIR_NOISE, residual_ns / hs_block_ns(&before->whole)));
}

/* A slower machine slows every phase alike. So if one phase has clearly changed against the others, they
 * measure the drift better than the calibration. Replaces `*change` and `*drift` if there is such a phase. */
static void prefer_one_phase(const hs_step_timing *before, const hs_step_timing *after, double fault_noise,
                             hs_estimate *change, double *drift) {
    const double calibrated_change = change->value, calibrated_drift = *drift;
    double nearest = fmin(MAX_DRIFT_ERRORS * change->error, log(MAX_DRIFT_RATIO));
    for (int phase = 0; phase < HS_PHASES; phase++) {
        double others = log(ns_without(&after->whole, phase) / ns_without(&before->whole, phase));
        double distance = fabs(others - calibrated_drift);
        if (distance >= nearest || share_without(&before->whole, phase) < MIN_CONTROL_SHARE)
            continue;
        hs_estimate candidate = with_noise(phase_change(before, after, phase, others), fault_noise);
        hs_ratio ratio = hs_ratio_of(candidate, HS_CONFIDENCE);
        bool agrees_in_sign = calibrated_change > 0 ? ratio.low > 1 : ratio.high < 1;
        if (agrees_in_sign) {
            *change = candidate;
            *drift = others;
            nearest = distance;
        }
    }
}

/* The correction by `*drift`, and what the runs differ by in waits for a core and in page faults, are of
 * unknown accuracy in one pair, so each adds its size to the error. May replace `*drift`. */
static hs_estimate rough_change(const hs_step_timing *before, const hs_step_timing *after, double core_share,
                                bool same_batch, double *drift) {
    double fault_noise = after->fault_share - before->fault_share;
    double machine_noise = hypot(*drift, after->thread.queued - before->thread.queued);
    hs_estimate change =
        with_noise(lone_pair_change(before, after, core_share), hypot(machine_noise, fault_noise));
    if (same_batch && !before->on_device && !after->on_device && before->block_count > 1 &&
        after->block_count > 1)
        prefer_one_phase(before, after, fault_noise, &change, drift);
    return change;
}

static double batch_ratio_of(const hs_step_timings *before, const hs_step_timings *after) {
    double earlier = hs_mean_timing_of(before->at, before->len).samples;
    double later = hs_mean_timing_of(after->at, after->len).samples;
    bool differs = earlier > 0 && later > 0 && fmax(earlier, later) > SAME_BATCH * fmin(earlier, later);
    return differs ? later / earlier : 1;
}

hs_step_change hs_step_change_of(const hs_step_timings *before, const hs_step_timings *after) {
    assert(before->len > 0 && before->len <= HS_MAX_RUNS && after->len > 0 && after->len <= HS_MAX_RUNS);
    hs_step_change result = {.batch_ratio = batch_ratio_of(before, after),
                             .is_rough = before->len == 1 && after->len == 1};
    result.parallelism_changed =
        parallelism_differs(before, before->at) || parallelism_differs(after, before->at);
    bool by_calibration = !result.parallelism_changed && are_calibrated(before) && are_calibrated(after);
    double core_share = by_calibration ? mean_core_share(after) : 0;
    double drift = mean_slowness(after, core_share) - mean_slowness(before, core_share);
    hs_estimate change;
    if (result.is_rough && result.parallelism_changed)
        change = lone_pair_change(before->at, after->at, core_share);
    else if (result.is_rough)
        change = rough_change(before->at, after->at, core_share, result.batch_ratio == 1, &drift);
    else if (before->len == after->len)
        change = paired_change(before, after, core_share);
    else
        change = unpaired_change(before, after, core_share);
    change.value -= log(result.batch_ratio);
    result.ratio = hs_ratio_of(change, HS_CONFIDENCE);
    result.machine_ratio = exp(drift);
    return result;
}
