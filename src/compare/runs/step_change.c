/* step_change.c: measures a series' steps in blocks, and models the noise between two runs. */
#include "compare/runs/step_change.h"

#include "compare/trials/trial_length.h"

#include <math.h>

/* A trace's first step is warm-up if it takes this many times the median. */
#define WARM_UP_RATIO 1.5
/* Two processes differ by this much however steady each is; by the second as well, while they compute. */
#define MIN_MACHINE_NOISE 0.01
#define MIN_CORE_NOISE 0.035
/* A sign of other loads on the machine, or of luck, adds this share of its size to the standard error. */
#define STDERR_FACTOR 0.6
/* Likewise for one phase against another, since some use more cores or more memory. */
#define UNEVENNESS 0.09
/* On some machines the calibration is seldom near its best. Past this, that adds no doubt. */
#define MAX_CONTENTION 0.2
/* However restless the runs, phases that moved this much more than the calibration were moved by the job. */
#define MAX_UNSEEN_MACHINE_RATIO 1.7
/* Page faults cost the other threads and the caches about as much again as the kernel's time shows. */
#define FAULT_STDERR_FACTOR (2 * STDERR_FACTOR)
#define SAME_BATCH 1.1
#define SAME_ALLOCATIONS 1.25
/* Drift moves no two phases this far apart; or the second, if one of them may sleep through it. */
#define APART 1.2
#define FAR_APART 1.5
#define MOSTLY_ON_CORE 0.85
/* Shares of a step: of a phase that counts, of those that are to show the drift, and of a change. */
#define MIN_PHASE_SHARE 0.04
#define MIN_CONTROL_SHARE 0.06
#define MIN_CHANGE_SHARE 0.06

typedef unsigned phase_set;
enum { ALL_PHASES = (1 << HS_PHASES) - 1 };

static double part_ns(const hs_block_mean *block, phase_set phases) {
    double ns = 0;
    for (int phase = 0; phase < HS_PHASES; phase++)
        ns += phases >> phase & 1 ? block->phase_ns[phase] : 0;
    return fmax(ns, 1);
}

double hs_block_ns(const hs_block_mean *block) {
    return part_ns(block, ALL_PHASES);
}

static int64_t trace_ns(const hs_analysis *a) {
    int64_t ns = hs_operators_span_ns(a);
    for (size_t i = 0; i < a->devices.len; i++)
        ns = hs_max(ns, a->devices.at[i].span_ns);
    return ns;
}

static double allocated_bytes(const hs_analysis *a) {
    const hs_profile *p = a->profile;
    double bytes = 0;
    int64_t steps = 0;
    for (hs_row row = 0; row < p->allocations.rows.len; row++)
        bytes += (double)hs_max(0, p->allocations.bytes[row]);
    for (size_t i = 0; i < p->windows.len; i++)
        steps += a->steps.windows[i].steps;
    return bytes / (double)hs_max(1, steps);
}

/* Averages the next `count` timed steps of the series, from `*next` on, and advances `*next` past them. */
static hs_block_mean take_block(const hs_analysis *a, hs_series_id id, int64_t count, const hs_step **next) {
    hs_block_mean block = {0};
    int64_t start_ns = (*next)->start_ns;
    const hs_step *step = *next;
    for (int64_t left = count; left; step++) {
        assert(step < hs_vec_end(&a->steps.list));
        if (!step->timed || step->series != id)
            continue;
        for (int phase = 0; phase < HS_PHASES; phase++)
            block.phase_ns[phase] += hs_share(step->phase_ns[phase], count);
        left--;
    }
    *next = step;
    block.calibration_ns = hs_calibration_mean(a->profile, start_ns, step[-1].end_ns);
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
                        .allocated_bytes = allocated_bytes(a),
                        .best_calibration_ns = hs_calibration_best(p),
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
    hs_block_mean first_step = take_block(a, id, 1, &next);
    if (!p->recorded && t.steps > 2 && hs_block_ns(&first_step) > WARM_UP_RATIO * (double)series->median_ns) {
        first = next;
        t.steps--;
    }
    next = first;
    t.whole = take_block(a, id, t.steps, &next);
    int64_t blocks = hs_min(t.steps, HS_MAX_TIMING_BLOCKS);
    for (int64_t i = 0; i < blocks; i++)
        t.blocks[t.block_count++] =
            take_block(a, id, (i + 1) * t.steps / blocks - i * t.steps / blocks, &first);
    return t;
}

static double log_slowness(const hs_step_timing *t, const hs_block_mean *block) {
    return t->thread.ran * log(block->calibration_ns > 0 ? block->calibration_ns : t->whole.calibration_ns);
}

/* The blocks vary by chance, which averages out, and by drift, which does not: the whole run may be as far
 * off as its blocks are from each other. */
static hs_estimate step_time(const hs_step_timing *t, bool by_calibration) {
    hs_estimate time = {log(hs_block_ns(&t->whole)), 0, INFINITY};
    if (t->block_count < 2)
        return time;
    double logs[HS_MAX_TIMING_BLOCKS];
    hs_running_stats stats = {0};
    for (size_t i = 0; i < t->block_count; i++)
        hs_running_stats_add(&stats, logs[i] = log(hs_block_ns(&t->blocks[i])) -
                                               (by_calibration ? log_slowness(t, &t->blocks[i]) : 0));
    hs_estimate mean = hs_estimate_mean(&stats, 0);
    return (hs_estimate){time.value, fmax(mean.error, hs_robust_deviation(logs, t->block_count)), mean.dof};
}

static bool are_within(double a, double b, double factor) {
    return a > 0 && b > 0 && a <= factor * b && b <= factor * a;
}

/* By how much a share of the time, lost in one run and another in the other, sets them apart. */
static double gap_between(double share, double other) {
    return fabs(log1p(-fmin(share, 0.9)) - log1p(-fmin(other, 0.9)));
}

/* Whether malloc gives a step's memory back to the kernel, to fault it in again, is settled by chance in each
 * process, and can be a third of the time. */
static hs_estimate fault_noise(const hs_step_timing *before, const hs_step_timing *after) {
    bool allocates_alike = !(before->allocated_bytes > 0 && after->allocated_bytes > 0) ||
                           are_within(before->allocated_bytes, after->allocated_bytes, SAME_ALLOCATIONS);
    return (hs_estimate){
        0, allocates_alike ? FAULT_STDERR_FACTOR * gap_between(before->fault_share, after->fault_share) : 0,
        INFINITY};
}

/* Neighbours that slow the calibration also take caches, memory bandwidth and the other cores, which it does
 * not feel. They may stay for a whole run, so it is held against its best in either. */
static double contention(const hs_step_timing *t, const hs_step_timing *other) {
    int64_t best_ns = hs_min(t->best_calibration_ns,
                             other->best_calibration_ns > 0 ? other->best_calibration_ns : INT64_MAX);
    return t->whole.calibration_ns > 0
               ? t->thread.ran * fmin(MAX_CONTENTION, log(t->whole.calibration_ns / (double)best_ns))
               : 0;
}

/* Threads, workers and ranks slow down the calibration and the phases, just as a neighbour does. */
static bool parallelism_differs(const hs_step_timing *a, const hs_step_timing *b) {
    return a->threads && b->threads &&
           (a->threads != b->threads || a->workers != b->workers || a->ranks != b->ranks);
}

/* The change of the whole step. `*log_machine_ratio` is what the calibrations show. */
static hs_estimate whole_change(const hs_step_timing *before, const hs_step_timing *after,
                                double *log_machine_ratio) {
    bool parallelism_changed = parallelism_differs(before, after),
         by_calibration =
             !parallelism_changed && before->whole.calibration_ns > 0 && after->whole.calibration_ns > 0;
    double cpu_share = after->thread.ran > 0 ? after->thread.ran : 1;
    *log_machine_ratio =
        by_calibration ? after->thread.ran * log(after->whole.calibration_ns / before->whole.calibration_ns)
                       : 0;
    double total_contention =
        fmax(contention(before, after), contention(after, before)) +
        (parallelism_changed ? 0 : gap_between(before->thread.queued, after->thread.queued)) +
        fabs(*log_machine_ratio);
    double extra_stderr =
        hypot(hypot(MIN_MACHINE_NOISE + MIN_CORE_NOISE * cpu_share, STDERR_FACTOR * total_contention),
              fault_noise(before, after).error);
    return hs_estimate_minus(
        hs_estimate_minus(step_time(after, by_calibration), step_time(before, by_calibration)),
        (hs_estimate){*log_machine_ratio, extra_stderr, INFINITY});
}

static double log_ratio(const hs_step_timing *before, const hs_step_timing *after, phase_set phases) {
    return log(part_ns(&after->whole, phases) / part_ns(&before->whole, phases));
}

static double share_of(const hs_step_timing *t, phase_set phases) {
    return part_ns(&t->whole, phases) / hs_block_ns(&t->whole);
}

/* The step as a multiple of some of its phases, which is the same on a fast day as on a slow one. */
static hs_estimate step_in_units(const hs_step_timing *t, const hs_step_timing *other, phase_set controls) {
    hs_running_stats logs = {0};
    for (size_t i = 0; i < t->block_count; i++)
        hs_running_stats_add(&logs, log(hs_block_ns(&t->blocks[i]) / part_ns(&t->blocks[i], controls)));
    hs_estimate multiple = hs_estimate_mean(&logs, 0);
    multiple.value = -log(share_of(t, controls));
    return hs_estimate_minus(
        multiple,
        (hs_estimate){0, hypot(1.5 * MIN_MACHINE_NOISE, UNEVENNESS * contention(t, other)), INFINITY});
}

/* The most phases that moved together, and by no more than the machine may have. */
static phase_set find_controls(const hs_step_timing *before, const hs_step_timing *after,
                               double log_machine_ratio, double margin) {
    double apart = log(fmax(before->thread.ran, after->thread.ran) >= MOSTLY_ON_CORE ? APART : FAR_APART),
           best_score = 0;
    phase_set best = 0;
    for (int anchor = 0; anchor < HS_PHASES; anchor++) {
        phase_set alike = 0;
        int votes = 0;
        for (int phase = 0; share_of(before, 1U << anchor) >= MIN_PHASE_SHARE && phase < HS_PHASES; phase++) {
            if (fabs(log_ratio(before, after, 1U << phase) - log_ratio(before, after, 1U << anchor)) <
                apart) {
                alike |= 1U << phase;
                votes += share_of(before, 1U << phase) >= MIN_PHASE_SHARE;
            }
        }
        double off = fabs(log_ratio(before, after, alike) - log_machine_ratio) / margin,
               score = votes + 1 - off;
        if (votes && off <= 1 && score > best_score &&
            fmin(share_of(before, alike), share_of(after, alike)) >= MIN_CONTROL_SHARE) {
            best = alike;
            best_score = score;
        }
    }
    return best;
}

/* Drift slows every phase alike. So where only some have changed, the others show it better than anything. */
static void refine(const hs_step_timing *before, const hs_step_timing *after, hs_estimate *change,
                   double *log_machine_ratio) {
    double margin = hs_student_t(HS_CONFIDENCE, change->dof) * change->error;
    phase_set controls =
        find_controls(before, after, *log_machine_ratio, fmin(1.5 * margin, log(MAX_UNSEEN_MACHINE_RATIO)));
    if (!controls)
        return;
    hs_estimate shift =
        hs_estimate_minus(step_in_units(after, before, controls), step_in_units(before, after, controls));
    shift = hs_estimate_minus(shift, fault_noise(before, after));
    hs_ratio sure = hs_ratio_of(shift, 0.99);
    bool is_contradicted = shift.value * change->value < 0 && fabs(change->value) > change->error / 2;
    if (!is_contradicted &&
        (hs_ratio_rises(sure, MIN_CHANGE_SHARE) || hs_ratio_falls(sure, MIN_CHANGE_SHARE))) {
        *change = shift;
        *log_machine_ratio = log_ratio(before, after, controls);
    }
}

hs_step_change hs_step_change_of(const hs_step_timing *before, const hs_step_timing *after) {
    assert(before->steps > 0 && after->steps > 0);
    double log_machine_ratio, batch_ratio = 1;
    bool parallelism_changed = parallelism_differs(before, after);
    hs_estimate change = whole_change(before, after, &log_machine_ratio);
    if (before->samples > 0 && after->samples > 0 && !are_within(before->samples, after->samples, SAME_BATCH))
        batch_ratio = after->samples / before->samples;
    else if (!parallelism_changed && !before->on_device && !after->on_device && before->block_count > 1 &&
             after->block_count > 1)
        refine(before, after, &change, &log_machine_ratio);
    change.value -= log(batch_ratio);
    return (hs_step_change){hs_ratio_of(change, HS_CONFIDENCE), exp(log_machine_ratio), batch_ratio,
                            parallelism_changed};
}
