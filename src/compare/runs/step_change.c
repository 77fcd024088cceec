#include "compare/runs/step_change.h"

#include "compare/trials/trial_length.h"

#include <math.h>

/* A trace's first step is warm-up if it takes this many times the median. */
#define WARM_UP 1.5
/* Two processes differ by this much however steady each is; by the second as well, while they compute. */
#define LEAST_DRIFT 0.01
#define LEAST_CORE_DRIFT 0.035
/* A sign of other loads on the machine, or of luck, adds this share of its size to the standard error. */
#define DOUBT 0.6
/* Likewise for one phase against another, since some use more cores or more memory. */
#define UNEVENNESS 0.09
/* On some machines the yardstick is seldom near its best. Past this, that adds no doubt. */
#define MOST_CONTENTION 0.2
/* However restless the runs, phases that moved this much more than the yardstick were moved by the job. */
#define MOST_UNSEEN_DRIFT 1.7
/* Page faults cost the other threads and the caches about as much again as the kernel's time shows. */
#define FAULT_DOUBT (2 * DOUBT)
#define SAME_BATCH 1.1
#define SAME_ALLOCATIONS 1.25
/* Drift moves no two phases this far apart; or the second, if one of them may sleep through it. */
#define APART 1.2
#define FAR_APART 1.5
#define MOSTLY_ON_CORE 0.85
/* Shares of a step: of a phase that counts, of those that are to show the drift, and of a change. */
#define LEAST_PHASE 0.04
#define LEAST_WITNESS 0.06
#define LEAST_SHIFT 0.06

typedef unsigned phase_set;
enum { ALL_PHASES = (1 << HS_PHASES) - 1 };

static double part_ns(const hs_block *block, phase_set phases) {
    double ns = 0;
    for (int phase = 0; phase < HS_PHASES; phase++)
        ns += phases >> phase & 1 ? block->phase_ns[phase] : 0;
    return fmax(ns, 1);
}

double hs_block_ns(const hs_block *block) {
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

/* Takes the next `count` timed steps, from `*next` on. */
static hs_block take_block(const hs_analysis *a, hs_series_id id, int64_t count, const hs_step **next) {
    hs_block block = {0};
    int64_t start_ns = (*next)->start_ns;
    for (int64_t left = count; left; ++*next) {
        bool counts = (*next)->timed && (*next)->series == id;
        for (int phase = 0; counts && phase < HS_PHASES; phase++)
            block.phase_ns[phase] += hs_share((*next)->phase_ns[phase], count);
        left -= counts;
    }
    block.yardstick_ns = hs_yardstick_mean(a->profile, start_ns, (*next)[-1].end_ns);
    return block;
}

hs_tempo hs_tempo_of(const hs_analysis *a, hs_series_id id) {
    const hs_profile *p = a->profile;
    const hs_series *series = &a->steps.series[id];
    const hs_clue *threads = hs_profile_clue(p, HS_CLUE_THREADS);
    hs_tempo t = {.steps = series->timed,
                  .samples = series->samples,
                  .thread = hs_thread_time_of(p),
                  .faulting = hs_faulting_share(p),
                  .allocated_bytes = allocated_bytes(a),
                  .best_yardstick_ns = hs_yardstick_best(p),
                  .threads = threads ? threads->number : 0,
                  .workers = hs_most_workers(p),
                  .ranks = hs_max(1, p->world_size),
                  .on_device = a->devices.len || p->lags.len};
    if (!t.steps && !p->recorded && id == HS_SERIES_MAIN) {
        t.whole.phase_ns[HS_PHASE_OTHER] = (double)trace_ns(a);
        t.steps = t.whole.phase_ns[HS_PHASE_OTHER] > 0;
    }
    if (!series->timed)
        return t;
    const hs_step *first = a->steps.list.at, *next = first;
    hs_block opening = take_block(a, id, 1, &next);
    if (!p->recorded && t.steps > 2 && hs_block_ns(&opening) > WARM_UP * (double)series->median_ns) {
        first = next;
        t.steps--;
    }
    next = first;
    t.whole = take_block(a, id, t.steps, &next);
    int64_t blocks = hs_min(t.steps, HS_MOST_BLOCKS);
    for (int64_t i = 0; i < blocks; i++)
        t.blocks[t.block_len++] =
            take_block(a, id, (i + 1) * t.steps / blocks - i * t.steps / blocks, &first);
    return t;
}

static double log_slowness(const hs_tempo *t, const hs_block *block) {
    return t->thread.ran * log(block->yardstick_ns > 0 ? block->yardstick_ns : t->whole.yardstick_ns);
}

/* The blocks vary by chance, which averages out, and by drift, which does not: the whole run may be as far
 * off as its blocks are from each other. */
static hs_estimate step_time(const hs_tempo *t, bool by_yardstick) {
    hs_estimate time = {log(hs_block_ns(&t->whole)), 0, INFINITY};
    if (t->block_len < 2)
        return time;
    double logs[HS_MOST_BLOCKS];
    hs_spread spread = {0};
    for (size_t i = 0; i < t->block_len; i++)
        hs_spread_add(&spread, logs[i] = log(hs_block_ns(&t->blocks[i])) -
                                         (by_yardstick ? log_slowness(t, &t->blocks[i]) : 0));
    hs_estimate mean = hs_estimate_mean(&spread, 0);
    return (hs_estimate){time.value, fmax(mean.error, hs_robust_deviation(logs, t->block_len)), mean.freedom};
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
static hs_estimate luck(const hs_tempo *before, const hs_tempo *after) {
    bool asks_alike = !(before->allocated_bytes > 0 && after->allocated_bytes > 0) ||
                      are_within(before->allocated_bytes, after->allocated_bytes, SAME_ALLOCATIONS);
    return (hs_estimate){0, asks_alike ? FAULT_DOUBT * gap_between(before->faulting, after->faulting) : 0,
                         INFINITY};
}

/* Neighbours that slow the yardstick also take caches, memory bandwidth and the other cores, which it does
 * not feel. They may stay for a whole run, so it is held against its best in either. */
static double contention(const hs_tempo *t, const hs_tempo *other) {
    int64_t best_ns =
        hs_min(t->best_yardstick_ns, other->best_yardstick_ns > 0 ? other->best_yardstick_ns : INT64_MAX);
    return t->whole.yardstick_ns > 0
               ? t->thread.ran * fmin(MOST_CONTENTION, log(t->whole.yardstick_ns / (double)best_ns))
               : 0;
}

/* Threads, workers and ranks slow down the yardstick and the phases, just as a neighbour does. */
static bool load_differs(const hs_tempo *a, const hs_tempo *b) {
    return a->threads && b->threads &&
           (a->threads != b->threads || a->workers != b->workers || a->ranks != b->ranks);
}

/* The change of the whole step. `*drift` is what the yardsticks show. */
static hs_estimate whole_change(const hs_tempo *before, const hs_tempo *after, double *drift) {
    bool is_reloaded = load_differs(before, after),
         by_yardstick = !is_reloaded && before->whole.yardstick_ns > 0 && after->whole.yardstick_ns > 0;
    double on_core = after->thread.ran > 0 ? after->thread.ran : 1;
    *drift =
        by_yardstick ? after->thread.ran * log(after->whole.yardstick_ns / before->whole.yardstick_ns) : 0;
    double unrest = fmax(contention(before, after), contention(after, before)) +
                    (is_reloaded ? 0 : gap_between(before->thread.queued, after->thread.queued)) +
                    fabs(*drift);
    double doubt =
        hypot(hypot(LEAST_DRIFT + LEAST_CORE_DRIFT * on_core, DOUBT * unrest), luck(before, after).error);
    return hs_estimate_minus(
        hs_estimate_minus(step_time(after, by_yardstick), step_time(before, by_yardstick)),
        (hs_estimate){*drift, doubt, INFINITY});
}

static double log_ratio(const hs_tempo *before, const hs_tempo *after, phase_set phases) {
    return log(part_ns(&after->whole, phases) / part_ns(&before->whole, phases));
}

static double share_of(const hs_tempo *t, phase_set phases) {
    return part_ns(&t->whole, phases) / hs_block_ns(&t->whole);
}

/* The step as a multiple of some of its phases, which is the same on a fast day as on a slow one. */
static hs_estimate step_in_units(const hs_tempo *t, const hs_tempo *other, phase_set witnesses) {
    hs_spread logs = {0};
    for (size_t i = 0; i < t->block_len; i++)
        hs_spread_add(&logs, log(hs_block_ns(&t->blocks[i]) / part_ns(&t->blocks[i], witnesses)));
    hs_estimate multiple = hs_estimate_mean(&logs, 0);
    multiple.value = -log(share_of(t, witnesses));
    return hs_estimate_minus(
        multiple, (hs_estimate){0, hypot(1.5 * LEAST_DRIFT, UNEVENNESS * contention(t, other)), INFINITY});
}

/* The most phases that moved together, and by no more than the machine may have. */
static phase_set find_witnesses(const hs_tempo *before, const hs_tempo *after, double drift, double margin) {
    double apart = log(fmax(before->thread.ran, after->thread.ran) >= MOSTLY_ON_CORE ? APART : FAR_APART),
           best_score = 0;
    phase_set best = 0;
    for (int anchor = 0; anchor < HS_PHASES; anchor++) {
        phase_set alike = 0;
        int votes = 0;
        for (int phase = 0; share_of(before, 1U << anchor) >= LEAST_PHASE && phase < HS_PHASES; phase++) {
            if (fabs(log_ratio(before, after, 1U << phase) - log_ratio(before, after, 1U << anchor)) <
                apart) {
                alike |= 1U << phase;
                votes += share_of(before, 1U << phase) >= LEAST_PHASE;
            }
        }
        double off = fabs(log_ratio(before, after, alike) - drift) / margin, score = votes + 1 - off;
        if (votes && off <= 1 && score > best_score &&
            fmin(share_of(before, alike), share_of(after, alike)) >= LEAST_WITNESS) {
            best = alike;
            best_score = score;
        }
    }
    return best;
}

/* Drift slows every phase alike. So where only some have changed, the others show it better than anything. */
static void refine(const hs_tempo *before, const hs_tempo *after, hs_estimate *change, double *drift) {
    double margin = hs_student(HS_CONFIDENCE, change->freedom) * change->error;
    phase_set witnesses = find_witnesses(before, after, *drift, fmin(1.5 * margin, log(MOST_UNSEEN_DRIFT)));
    if (!witnesses)
        return;
    hs_estimate shift =
        hs_estimate_minus(step_in_units(after, before, witnesses), step_in_units(before, after, witnesses));
    shift = hs_estimate_minus(shift, luck(before, after));
    hs_ratio sure = hs_ratio_of(shift, 0.99);
    bool is_belied = shift.value * change->value < 0 && fabs(change->value) > change->error / 2;
    if (!is_belied && (hs_ratio_rises(sure, LEAST_SHIFT) || hs_ratio_falls(sure, LEAST_SHIFT))) {
        *change = shift;
        *drift = log_ratio(before, after, witnesses);
    }
}

hs_change hs_tempo_change(const hs_tempo *before, const hs_tempo *after) {
    double drift, growth = 1;
    bool reloaded = load_differs(before, after);
    hs_estimate change = whole_change(before, after, &drift);
    if (before->samples > 0 && after->samples > 0 && !are_within(before->samples, after->samples, SAME_BATCH))
        growth = after->samples / before->samples;
    else if (!reloaded && !before->on_device && !after->on_device && before->block_len > 1 &&
             after->block_len > 1)
        refine(before, after, &change, &drift);
    change.value -= log(growth);
    return (hs_change){hs_ratio_of(change, HS_CONFIDENCE), exp(drift), growth, reloaded};
}
