/* table_builder.c: one sweep over the run's intervals and its samples together. */
#include "analyze/costs/table_builder.h"

#include "analyze/steps/gpu_clock.h"
#include "analyze/steps/input_phases.h"

#include <math.h>

/* Stands for a line, in the key of the cell that holds a stratum's samples of hotstep's own code. */
#define HOTSTEPS_LINE (HS_NONE - 1)

typedef struct {
    hs_table_builder *b;
    size_t sample, window; /* The first of each that is not behind the sweep. */
    size_t clock_cursor;
    int64_t clock_ns; /* The time that the sweep has reached, on the GPU's clock. */
    hs_map library_index;
    size_t next_queued; /* The first queue sample after the latest stack sample. */
    double taken_share; /* Of the running time until then, what other jobs took. */
} sweep;

static hs_run_part part_of_line(const hs_table_builder *b, const hs_activity_interval *kind,
                                hs_scope_id line) {
    hs_run_part part = kind->part;
    if (line == HOTSTEPS_LINE)
        return (hs_run_part){HS_ACTIVITY_HOTSTEP, HS_PHASE_OTHER, HS_STALL_KINDS, part.series};
    hs_input_role role = line == HS_NONE || !kind->is_gap ? HS_INPUT_NONE : b->input_roles[line];
    bool is_manual = part.series < HS_SERIES_COUNT && b->a->steps.series[part.series].manual_input;
    if (line == HS_NONE || role != HS_INPUT_NONE)
        part.activity = (uint8_t)kind->next_activity;
    if (part.phase == HS_PHASE_UNATTRIBUTED) {
        part.phase = role == HS_INPUT_NONE ? HS_PHASE_OTHER : HS_PHASE_PREP;
        if (hs_input_role_makes_batch(role))
            part.phase = HS_PHASE_FETCH;
    } else if (is_manual ? part.phase == HS_PHASE_LOSS && role == HS_INPUT_MAKES
                         : part.phase == HS_PHASE_PREP && role == HS_INPUT_WRAPS) {
        part.phase = HS_PHASE_FETCH;
    }
    return part;
}

uint32_t hs_table_builder_cell(hs_table_builder *b, uint32_t stratum, hs_scope_id line) {
    const hs_activity_interval *kind = &b->strata.at[stratum].kind;
    if (kind->part.activity == HS_ACTIVITY_HOTSTEP)
        line = HS_NONE;
    uint32_t *index = hs_map_slot(&b->cell_index, hs_key(stratum, line));
    if (!index || *index != HS_NONE)
        return index ? *index : HS_NONE;
    hs_cost_cell cell = {line == HOTSTEPS_LINE ? HS_NONE : line, part_of_line(b, kind, line)};
    if (!hs_vec_push(&b->table->cells, cell) || !hs_vec_push(&b->weights, (hs_cell_weights){stratum}))
        return HS_NONE;
    *index = (uint32_t)b->table->cells.len - 1;
    return *index;
}

static bool is_running(hs_run_state state) {
    return state == HS_STATE_PYTHON || state == HS_STATE_NATIVE;
}

/* A thread that waits for a core looks as if it ran. The kernel says how long it waited in all, so that share
 * is taken off each running sample. Other jobs may have been there for only a part of the run, hence the 2.
 */
static void update_taken_share(sweep *s) {
    const hs_profile *p = s->b->profile;
    const hs_stack_samples *all = &p->stacks;
    int64_t time_ns = all->samples.at[s->sample].time_ns;
    if (s->next_queued == all->queued.len || all->queued.at[s->next_queued].time_ns >= time_ns)
        return;
    while (s->next_queued < all->queued.len && all->queued.at[s->next_queued].time_ns < time_ns)
        s->next_queued++;
    if (s->next_queued == all->queued.len)
        return;
    const hs_queue_sample *next = &all->queued.at[s->next_queued];
    int64_t running_ns = 0;
    for (size_t i = s->sample; i < all->samples.len && all->samples.at[i].time_ns <= next->time_ns; i++)
        running_ns += is_running(all->samples.at[i].state) ? hs_sample_ns(all, i) : 0;
    double queued_share = hs_share(hs_max(0, next->queued_ns - next[-1].queued_ns), running_ns);
    s->taken_share = fmin(fmin(queued_share, 0.95), 2 * p->max_taken_share);
}

static bool add_weight(sweep *s, uint32_t stratum, hs_stack stack, hs_run_state state, double weight,
                       bool is_timed) {
    hs_table_builder *b = s->b;
    bool is_own =
        stack.frame != HS_NONE && b->profile->stacks.frames.at[stack.frame].owner == HS_OWNER_HOTSTEP;
    uint32_t cell = hs_table_builder_cell(b, stratum, is_own ? HOTSTEPS_LINE : stack.scope);
    if (cell == HS_NONE)
        return false;
    hs_cell_weights *weights = &b->weights.at[cell];
    weights->weight += weight;
    weights->timed_weight += is_timed ? weight : 0;
    if (state == HS_STATES) {
        weights->taken_weight += weight;
        return true;
    }
    b->table->sample_cells[s->sample] = cell;
    weights->state_weights[state] += weight;
    hs_library_cost *cost = hs_map_item(&s->library_index, hs_key(cell, stack.frame), &b->table->library);
    if (!cost)
        return false;
    cost->cell = cell;
    cost->frame = stack.frame;
    cost->state_ns[state] += (int64_t)weight;
    return true;
}

/* `exposure` is the interval's time on the GPU's clock over its time on the host's. */
static bool add_samples(sweep *s, uint32_t stratum, const hs_activity_interval *interval, double exposure) {
    const hs_stack_samples *all = &s->b->profile->stacks;
    for (; s->sample < all->samples.len && all->samples.at[s->sample].time_ns <= interval->end_ns;
         s->sample++) {
        hs_stack_sample sample = all->samples.at[s->sample];
        if (s->b->profile->max_taken_share > 0)
            update_taken_share(s);
        double weight = (double)hs_sample_ns(all, s->sample) * exposure;
        double taken = is_running(sample.state) ? weight * s->taken_share : 0;
        s->b->strata.at[stratum].samples++;
        if (!add_weight(s, stratum, all->stacks.at[sample.stack], sample.state, weight - taken,
                        interval->is_timed))
            return false;
        if (taken > 0 &&
            !add_weight(s, stratum, (hs_stack){HS_NONE, HS_NONE}, HS_STATES, taken, interval->is_timed))
            return false;
    }
    return true;
}

/* The GPU's clock is held within the life, and never goes back, so that the intervals add up. */
static int64_t advance_clock(sweep *s, int64_t host_ns) {
    const hs_profile *p = s->b->profile;
    int64_t before_ns = s->clock_ns, end_ns = s->b->life.end_ns;
    if (p->queue_delays.len && host_ns < end_ns)
        host_ns = hs_gpu_clock_ns(p, &s->clock_cursor, host_ns) - p->queue_delays.at[0].delay_ns;
    s->clock_ns = hs_min(end_ns, hs_max(before_ns, host_ns));
    return s->clock_ns - before_ns;
}

static bool add_profiled(sweep *s, uint32_t stratum, hs_interval interval) {
    const hs_profile *p = s->b->profile;
    if (!p->recorded) {
        s->b->strata.at[stratum].profiled_count++;
        return hs_window_split_add_pieces(s->b, stratum, interval);
    }
    while (s->window < p->windows.len && p->windows.at[s->window].end_ns <= interval.start_ns)
        s->window++;
    for (size_t i = s->window; i < p->windows.len && p->windows.at[i].start_ns < interval.end_ns; i++) {
        const hs_window *window = &p->windows.at[i];
        hs_interval seen = {hs_max(interval.start_ns, window->start_ns),
                            hs_min(interval.end_ns, window->end_ns)};
        if (window->replaced || seen.start_ns >= seen.end_ns)
            continue;
        s->b->strata.at[stratum].profiled_count +=
            hs_share(seen.end_ns - seen.start_ns, interval.end_ns - interval.start_ns);
        if (!hs_window_split_add_pieces(s->b, stratum, seen))
            return false;
    }
    return true;
}

static bool add_interval(void *context, const hs_activity_interval *interval) {
    sweep *s = context;
    hs_table_builder *b = s->b;
    hs_run_part part = interval->part;
    uint32_t kind = part.activity | interval->next_activity << 4 | part.phase << 8 | part.stall << 12 |
                    part.series << 16 | interval->is_gap << 20;
    hs_stratum *stratum = hs_map_item(&b->stratum_index, hs_key(kind, interval->site), &b->strata);
    if (!stratum)
        return false;
    if (!stratum->count)
        stratum->kind = *interval;
    int64_t ns = advance_clock(s, interval->end_ns);
    stratum->ns += ns;
    stratum->count++;
    if (b->profile->max_taken_share > 0) {
        double bucket = HS_BUCKETS_PER_DOUBLING * log2(fmax(1, hs_share(ns, HS_US)));
        stratum->durations[(size_t)fmin(bucket, HS_DURATION_BUCKETS - 1)]++;
    }
    stratum->timed_ns += interval->is_timed ? ns : 0;
    stratum->timed_count += interval->is_timed;
    uint32_t index = (uint32_t)(stratum - b->strata.at);
    return add_samples(s, index, interval, hs_share(ns, interval->end_ns - interval->start_ns)) &&
           add_profiled(s, index, (hs_interval){interval->start_ns, interval->end_ns});
}

static bool has_training(const hs_profile *p) {
    for (size_t i = 0; i < p->spans.len; i++)
        if (p->spans.at[i].kind == HS_SPAN_BACKWARD || p->spans.at[i].kind == HS_SPAN_OPTIMIZER)
            return true;
    return false;
}

bool hs_cost_table_build(hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_table_builder b = {a, p, &a->table, hs_life_of(p), hs_busiest_device(a), hs_input_roles_find(p)};
    sweep s = {&b, .clock_ns = b.life.start_ns};
    a->table.life = b.life;
    a->table.totals.trains = has_training(p);
    a->table.sample_cells = hs_new_ids(p->stacks.samples.len);
    bool ok = b.input_roles && a->table.sample_cells && hs_activities_walk(a, b.life, add_interval, &s);
    if (ok)
        hs_window_split_add_events(&b);
    ok = ok && hs_table_totals_fill(&b) && hs_window_split_fill_scopes(&b);
    hs_map_free(&s.library_index);
    hs_map_free(&b.stratum_index);
    hs_map_free(&b.cell_index);
    hs_vec_free(&b.strata);
    hs_vec_free(&b.weights);
    free(b.input_roles);
    return ok;
}
