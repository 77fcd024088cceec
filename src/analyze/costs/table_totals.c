/* table_totals.c: gives each stratum's exact time to its cells, in proportion to their weights. */
#include "analyze/costs/table_builder.h"

#include <math.h>

/* About what torch's profiler adds for each event that it records with shapes and memory. */
#define EVENT_COST_NS (3 * HS_US / 2)
/* Without samples, a window's lines are scaled up by at most this. Beyond it, the run spent its time on
 * something that no window saw. */
#define MAX_SCALE_UP 1.5
/* A line during which a window never saw the GPU idle may still hold it up in other steps. */
#define MIN_EXPOSURE 0.02
/* For charge_spinning_to_other_jobs. */
#define MIN_BUSY_SHARE 0.2
#define MAX_OVER_QUICK 1.25
enum { MIN_PASSES = 20 };

static void add_profiled(hs_profiled *sum, const hs_profiled *part) {
    sum->ns += part->ns;
    sum->op_ns += part->op_ns;
    sum->product_ns += part->product_ns;
    sum->idle_ns += part->idle_ns;
    sum->kernel_ns += part->kernel_ns;
}

static double repeats_of(const hs_stratum *stratum, double count) {
    return stratum->profiled_count > 0 ? count / stratum->profiled_count : 0;
}

static int64_t expected_kernel_ns(const hs_stratum *s) {
    return hs_scale(s->profiled.kernel_ns, repeats_of(s, (double)s->count));
}

/* A CUDA graph's kernels take their time in the spans that follow its replay, where they would pass for the
 * host's. This moves that time back to the stratum that launched them. */
static void reclaim_kernel_time(hs_table_builder *b, hs_stratum *launcher) {
    int64_t spare_ns = 0;
    for (hs_stratum *s = b->strata.at; s != hs_vec_end(&b->strata); s++)
        spare_ns += s->kind.part.series == launcher->kind.part.series ? s->host_ns : 0;
    double part = fmin(1, hs_share(expected_kernel_ns(launcher) - launcher->kernel_ns, spare_ns));
    for (hs_stratum *s = b->strata.at; s != hs_vec_end(&b->strata); s++) {
        if (s == launcher || s->kind.part.series != launcher->kind.part.series)
            continue;
        int64_t ns = hs_scale(s->host_ns, part), timed_ns = hs_scale(s->timed_ns, hs_share(ns, s->ns));
        s->host_ns -= ns;
        s->ns -= ns;
        s->timed_ns -= timed_ns;
        launcher->kernel_ns += ns;
        launcher->ns += ns;
        launcher->timed_ns += timed_ns;
    }
}

/* Divides each stratum between kernels and the host. Without the GPU's clock, kernels need not run during the
 * stratum that launched them; so the host gets the GPU's idle time, wherever the windows saw it. */
static void divide_with_gpu(hs_table_builder *b) {
    int64_t total_ns = 0, kernel_ns = 0, idle_ns = 0;
    for (hs_stratum *s = b->strata.at; s != hs_vec_end(&b->strata); s++) {
        s->kernel_ns = expected_kernel_ns(s);
        if (b->profile->queue_delays.len)
            s->kernel_ns = hs_min(s->kernel_ns, s->ns);
        s->host_ns = s->ns - s->kernel_ns;
        if (b->profile->queue_delays.len || !b->device || !s->profiled.ns)
            continue;
        s->host_ns = hs_scale(s->ns, hs_share(s->profiled.idle_ns, s->profiled.ns));
        total_ns += s->ns;
        kernel_ns += s->kernel_ns;
        idle_ns += s->host_ns;
    }
    for (hs_stratum *s = b->strata.at; b->profile->queue_delays.len && s != hs_vec_end(&b->strata); s++)
        if (s->kind.part.series < HS_SERIES_COUNT && expected_kernel_ns(s) > 2 * s->ns)
            reclaim_kernel_time(b, s);
    double kernel_scale = idle_ns ? fmin(1, hs_share(total_ns, kernel_ns)) : hs_share(total_ns, kernel_ns);
    double idle_scale = hs_share(hs_max(0, total_ns - kernel_ns), idle_ns);
    for (hs_stratum *s = b->strata.at; total_ns && s != hs_vec_end(&b->strata); s++) {
        if (s->profiled.ns) {
            s->kernel_ns = hs_scale(s->kernel_ns, kernel_scale);
            s->host_ns = hs_scale(s->host_ns, idle_scale);
        }
    }
}

/* Weights are nanoseconds of the run. A stratum without samples gets them from the windows. */
static void weigh_cell(hs_table_builder *b, size_t index) {
    const hs_profiled *seen = &b->table->cells.at[index].profiled;
    hs_cell_weights *weights = &b->weights.at[index];
    hs_stratum *stratum = &b->strata.at[weights->stratum];
    double exposure = b->device && seen->ns ? hs_share(seen->idle_ns, seen->ns) : 1;
    if (stratum->samples) {
        weights->weight *= fmax(exposure, MIN_EXPOSURE);
        weights->timed_weight *= fmax(exposure, MIN_EXPOSURE);
    } else {
        int64_t overhead_ns = b->profile->recorded ? hs_min(seen->events * EVENT_COST_NS, seen->ns / 2) : 0;
        weights->weight =
            (double)(seen->ns - overhead_ns) * exposure * repeats_of(stratum, (double)stratum->count);
    }
    stratum->weight += weights->weight;
    stratum->timed_weight += weights->timed_weight;
}

/* What neither samples nor windows cover goes to the line of the stratum's span or stall, or else to no line.
 */
static bool weigh_remainder(hs_table_builder *b, uint32_t index) {
    hs_stratum *stratum = &b->strata.at[index];
    bool is_in_steps = stratum->kind.part.series < HS_SERIES_COUNT;
    bool is_covered =
        stratum->weight > 0 && ((stratum->samples && is_in_steps) || stratum->profiled.kernel_ns);
    double scale_up = stratum->samples ? 1 : MAX_SCALE_UP;
    double remainder = (double)stratum->host_ns / scale_up - stratum->weight;
    if (is_covered || remainder <= 0)
        return true;
    hs_scope_id site = stratum->kind.is_gap ? HS_NONE : hs_scope_path(b->profile, stratum->kind.site);
    uint32_t cell = hs_table_builder_cell(b, index, site);
    if (cell == HS_NONE)
        return false;
    b->weights.at[cell].weight += remainder;
    stratum->weight += remainder;
    return true;
}

/* The upper end of the bucket that the quickest tenth of a stratum's intervals reach into. */
static double quick_interval_ns(const hs_stratum *stratum) {
    int64_t count = 0;
    int bucket = 0;
    for (; bucket < HS_DURATION_BUCKETS && count * 10 < stratum->count; bucket++)
        count += stratum->durations[bucket];
    return HS_US * exp2((double)bucket / HS_BUCKETS_PER_DOUBLING);
}

/* An operator spins until the last of its threads has had a core, which the training thread's own waits do
 * not show. So on a busy machine, a pass through the model counts for little more than its quicker ones took.
 */
static bool charge_spinning_to_other_jobs(hs_table_builder *b) {
    double *kept = hs_new(double, b->strata.len);
    for (size_t i = 0; kept && i < b->weights.len; i++)
        kept[b->weights.at[i].stratum] += b->weights.at[i].weight - b->weights.at[i].taken_weight;
    for (size_t i = 0; kept && i < b->strata.len; i++) {
        const hs_stratum *s = &b->strata.at[i];
        bool is_judged = hs_phase_runs_model(s->kind.part.phase) && s->kind.part.stall == HS_STALL_KINDS &&
                         s->count >= MIN_PASSES && s->samples && kept[i] > 0;
        double own_ns = is_judged ? (double)s->host_ns * kept[i] / s->weight : 0;
        kept[i] = own_ns > 0 ? fmin(1, MAX_OVER_QUICK * quick_interval_ns(s) * (double)s->count / own_ns) : 1;
    }
    bool ok = kept;
    for (size_t i = 0, len = b->weights.len; ok && i < len; i++) {
        uint32_t stratum = b->weights.at[i].stratum;
        if (kept[stratum] >= 1)
            continue;
        uint32_t taken = hs_table_builder_cell(b, stratum, HS_NONE);
        ok = taken != HS_NONE;
        if (!ok || taken == i)
            continue;
        hs_cell_weights *from = &b->weights.at[i], *to = &b->weights.at[taken];
        double moved = from->weight * (1 - kept[stratum]),
               timed_moved = from->timed_weight * (1 - kept[stratum]);
        from->weight -= moved;
        from->timed_weight -= timed_moved;
        to->weight += moved;
        to->taken_weight += moved;
        to->timed_weight += timed_moved;
    }
    free(kept);
    return ok;
}

static void move_work(hs_cost_cell *cell, hs_work from, hs_work to, int64_t ns) {
    ns = hs_max(0, hs_min(ns, cell->work_ns[from]));
    cell->work_ns[from] -= ns;
    cell->work_ns[to] += ns;
}

/* Moves the host time that is operators, which until now counts as native code or as unsampled. */
static void find_operators(const hs_stratum *stratum, hs_cost_cell *cell) {
    /* A line of the model that no window saw is taken to be like the others. */
    bool is_like_others =
        !cell->profiled.ns && hs_phase_runs_model(cell->part.phase) && !stratum->kind.is_gap;
    const hs_profiled *seen = is_like_others ? &stratum->profiled : &cell->profiled;
    double op_share = fmin(1, hs_share(seen->op_ns, seen->ns));
    int64_t op_ns = hs_scale(hs_cell_host_ns(cell), op_share);
    if (!stratum->samples)
        op_ns = hs_scale(seen->op_ns, is_like_others ? 0 : repeats_of(stratum, (double)stratum->count));
    move_work(cell, HS_WORK_UNSAMPLED, HS_WORK_OPERATOR, op_ns);
    move_work(cell, HS_WORK_NATIVE, HS_WORK_OPERATOR, op_share >= 0.25 ? INT64_MAX : op_ns);
    /* An operator's thread may sleep until its other threads are done. */
    if (!is_like_others && cell->part.stall != HS_STALL_WAIT && op_share >= 0.5)
        move_work(cell, HS_WORK_WAITING, HS_WORK_OPERATOR, op_ns - cell->work_ns[HS_WORK_OPERATOR]);
    move_work(cell, HS_WORK_OPERATOR, HS_WORK_PRODUCT,
              hs_scale(cell->work_ns[HS_WORK_OPERATOR], hs_share(seen->product_ns, seen->op_ns)));
}

static void divide_by_work(const hs_table_builder *b, hs_cost_cell *cell, const hs_cell_weights *weights) {
    const hs_stratum *stratum = &b->strata.at[weights->stratum];
    double sampled = weights->taken_weight;
    for (int state = 0; state < HS_STATES; state++)
        sampled += weights->state_weights[state];
    double scale = stratum->weight > 0 ? (double)stratum->host_ns / stratum->weight : 0;
    cell->ns = (int64_t)(weights->weight * scale);
    if (sampled > weights->weight)
        scale *= weights->weight / sampled;
    cell->work_ns[HS_WORK_UNSAMPLED] = cell->ns;
    move_work(cell, HS_WORK_UNSAMPLED, HS_WORK_TAKEN, (int64_t)(weights->taken_weight * scale));
    for (int state = 0; state < HS_STATES; state++)
        move_work(cell, HS_WORK_UNSAMPLED, hs_work_of_state[state],
                  (int64_t)ceil(weights->state_weights[state] * scale));
    if (!b->device)
        find_operators(stratum, cell);

    const hs_profiled *seen = &cell->profiled;
    double kernel_scale = hs_share(stratum->kernel_ns, stratum->profiled.kernel_ns);
    cell->kernel_ns = hs_scale(seen->kernel_ns, kernel_scale);
    cell->ns += cell->kernel_ns;
    cell->work_ns[HS_WORK_OPERATOR] += cell->kernel_ns;
    move_work(cell, HS_WORK_OPERATOR, HS_WORK_PRODUCT, hs_scale(seen->kernel_product_ns, kernel_scale));
    move_work(cell, HS_WORK_OPERATOR, HS_WORK_WAITING, hs_scale(seen->kernel_wait_ns, kernel_scale));
}

/* A trace, and a run without steps, have no usual step to go by. */
static void find_steady_time(const hs_table_builder *b, hs_cost_cell *cell, const hs_cell_weights *weights) {
    const hs_stratum *stratum = &b->strata.at[weights->stratum];
    const hs_step_stats *series = b->a->steps.series;
    double own_share = 1 - hs_share(cell->work_ns[HS_WORK_TAKEN], cell->ns);
    if (cell->part.activity == HS_ACTIVITY_HOTSTEP)
        return;
    if (!b->profile->recorded || !series[HS_SERIES_MAIN].count) {
        cell->steady_ns = hs_scale(cell->ns, own_share);
        cell->steady_repeats = repeats_of(stratum, (double)stratum->count);
    } else if (cell->part.series < HS_SERIES_COUNT) {
        double to_all_steps = hs_share(series[cell->part.series].count, series[cell->part.series].timed);
        double share = hs_share(cell->ns, stratum->host_ns + stratum->kernel_ns);
        if (stratum->timed_weight > 0 && !b->device)
            share = weights->timed_weight / stratum->timed_weight;
        cell->steady_ns = hs_scale(stratum->timed_ns, to_all_steps * share * own_share);
        cell->steady_repeats = repeats_of(stratum, (double)stratum->timed_count * to_all_steps);
    }
}

static void scale_library_costs(hs_table_builder *b) {
    for (hs_library_cost *cost = b->table->library.at; cost != hs_vec_end(&b->table->library); cost++) {
        const hs_cost_cell *cell = &b->table->cells.at[cost->cell];
        double sampled = 0;
        for (int state = 0; state < HS_STATES; state++)
            sampled += b->weights.at[cost->cell].state_weights[state];
        double sampled_ns = (double)(hs_cell_host_ns(cell) - cell->work_ns[HS_WORK_UNSAMPLED]);
        for (int state = 0; state < HS_STATES; state++)
            cost->state_ns[state] = sampled > 0 ? hs_scale(cost->state_ns[state], sampled_ns / sampled) : 0;
    }
}

static void sum_cells(hs_table_builder *b) {
    hs_cost_totals *totals = &b->table->totals;
    hs_step_stats *steps = &b->a->steps.series[HS_SERIES_MAIN];
    int64_t rollout_ns = 0;
    for (const hs_cost_cell *cell = b->table->cells.at; cell != hs_vec_end(&b->table->cells); cell++) {
        totals->total_ns += cell->ns;
        totals->steady_ns += cell->steady_ns;
        totals->activity_ns[cell->part.activity] += cell->ns;
        for (int work = 0; work < HS_WORKS; work++)
            totals->work_ns[work] += cell->work_ns[work];
        if (cell->part.activity == HS_ACTIVITY_ROLLOUT && cell->part.phase == HS_PHASE_OTHER)
            rollout_ns += cell->steady_ns;
    }
    steps->rollout_ns = hs_min(rollout_ns / hs_max(1, steps->count), steps->phase_ns[HS_PHASE_OTHER]);
}

bool hs_table_totals_fill(hs_table_builder *b) {
    hs_cost_table *table = b->table;
    for (size_t i = 0; i < table->cells.len; i++)
        add_profiled(&b->strata.at[b->weights.at[i].stratum].profiled, &table->cells.at[i].profiled);
    divide_with_gpu(b);
    for (size_t i = 0; i < table->cells.len; i++)
        weigh_cell(b, i);
    for (uint32_t i = 0; i < b->strata.len; i++)
        if (!weigh_remainder(b, i))
            return false;
    bool is_busy = b->profile->max_taken_share >= MIN_BUSY_SHARE && !hs_profile_accelerator(b->profile);
    if (is_busy && !charge_spinning_to_other_jobs(b))
        return false;
    for (size_t i = 0; i < table->cells.len; i++) {
        divide_by_work(b, &table->cells.at[i], &b->weights.at[i]);
        find_steady_time(b, &table->cells.at[i], &b->weights.at[i]);
    }
    scale_library_costs(b);
    sum_cells(b);
    return true;
}
