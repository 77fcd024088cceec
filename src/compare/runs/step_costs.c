/* step_costs.c: a window is a few steps under a profiler, so its host times are both noisy and too long. They
 * are used only as shares: the time in each kind of span, and between spans, is scaled to what the run's
 * unprofiled steps spent there. */
#include "compare/runs/step_costs.h"

#include "analyze/attribution.h"

#include <math.h>

/* Host time is scaled up by at most this. Beyond that, the run spent its time on something no window saw. */
#define MAX_SCALE_UP 1.5

/* A region of a step is a kind of span, or the time between spans. */
enum { BETWEEN_SPANS = HS_SPAN_KINDS, REGIONS };

typedef struct {
    hs_step_costs *out;
    const hs_analysis *a;
    const hs_profile *p;
    hs_series_id series;
    hs_map index[HS_COST_DIMENSIONS]; /* From a name, or a file and a line, to its row. */
    hs_map sources;                   /* From a file and a line to the line's text. */
    uint8_t *region;                  /* For each scope. */
    double weight;                    /* As in hs_step_costs. */
    double host_weight[REGIONS];      /* Likewise, for time on the host. */
} builder;

/* Returns the cost in the row for `name`, or for `line` if that is not NULL, and adds the row if it is new.
 * NULL if out of memory. */
static hs_self_cost *cost_for(builder *b, hs_cost_dimension dimension, hs_str name, const hs_scope *line) {
    uint64_t key = line ? hs_key(line->file, line->line) : name;
    hs_cost_row *row = hs_map_item(&b->index[dimension], key, &b->out->rows[dimension]);
    if (!row)
        return NULL;
    if (row->name)
        return &row->cost;
    hs_strings *pool = &b->out->strings;
    hs_str source = line ? hs_map_get(&b->sources, key) : HS_NONE;
    const char *text = hs_name(b->p, source == HS_NONE ? 0 : source);
    bool failed = false;
    row->name = hs_strings_keep(pool, hs_name(b->p, name), &failed);
    row->file = hs_strings_keep(pool, hs_name(b->p, line ? line->file : 0), &failed);
    row->source = hs_strings_keep(pool, text + strspn(text, " \t"), &failed);
    if (line) {
        row->line = line->line;
        row->first_line = line->first_line;
    }
    return failed ? NULL : &row->cost;
}

static bool window_counts(const builder *b, size_t window) {
    return hs_window_shows(b->a, window, b->series);
}

static bool time_counts(const builder *b, int64_t ns) {
    return window_counts(b, hs_windows_until(b->p, ns) - 1);
}

/* Leaves out the windows of other series, loaders' workers, and hotstep's own work. */
static bool scope_counts(const builder *b, hs_scope_id id) {
    const hs_scope *scope = &b->p->scopes.at[id];
    return window_counts(b, scope->window) && !scope->worker_of && b->region[id] != HS_SPAN_OVERHEAD;
}

static bool step_counts(const builder *b, const hs_step *step) {
    return step && step->timed && step->series == b->series;
}

static void find_regions(builder *b) {
    for (size_t id = 0; id < b->p->scopes.len; id++) {
        const hs_scope *scope = &b->p->scopes.at[id];
        assert(scope->parent == HS_NONE || scope->parent < id);
        if (scope->kind == HS_SCOPE_SPAN && scope->line < HS_SPAN_KINDS)
            b->region[id] = (uint8_t)scope->line;
        else if (scope->parent == HS_NONE)
            b->region[id] = BETWEEN_SPANS;
        else
            b->region[id] = b->region[scope->parent];
    }
}

/* Adds to `step_ns` the time in each region of the mean timed step. */
static void measure_mean_step(const builder *b, double step_ns[REGIONS]) {
    const hs_step_stats *series = &b->a->steps.series[b->series];
    step_ns[BETWEEN_SPANS] += (double)series->mean_ns;
    for (size_t i = 0; i < b->p->spans.len; i++) {
        if (!step_counts(b, hs_step_of(&b->a->steps, i)))
            continue;
        double ns = hs_share(b->p->spans.at[i].dur_ns, series->timed);
        step_ns[b->p->spans.at[i].kind] += ns;
        step_ns[BETWEEN_SPANS] -= ns;
    }
}

/* Adds to `profiled_ns` the time that the windows saw in each region, and returns the time in all. */
static double measure_windows(const builder *b, double profiled_ns[REGIONS]) {
    double total_ns = 0;
    for (hs_scope_id id = 0; id < b->p->scopes.len; id++) {
        if (!scope_counts(b, id))
            continue;
        const hs_cost *cost = &b->a->costs[id];
        profiled_ns[b->region[id]] += (double)hs_max(0, cost->self_ns - cost->backward_ns);
        profiled_ns[HS_SPAN_BACKWARD] += (double)cost->backward_ns;
        total_ns += (double)cost->self_ns;
    }
    return total_ns;
}

static int64_t profiled_steps(const builder *b) {
    if (!b->p->recorded)
        return hs_max(1, b->a->steps.series[b->series].count);
    int64_t steps = 0;
    for (size_t i = 0; i < b->p->windows.len; i++)
        if (window_counts(b, i))
            steps += b->a->steps.windows[i].steps;
    return steps;
}

static void find_weights(builder *b) {
    double step_ns[REGIONS] = {0}, profiled_ns[REGIONS] = {0};
    measure_mean_step(b, step_ns);
    double total_ns = measure_windows(b, profiled_ns);
    int64_t steps = profiled_steps(b);
    if (steps)
        b->weight = 1 / (double)steps;
    else if (total_ns > 0) /* The windows saw no whole step, so scale what they saw to one. */
        b->weight = (double)b->a->steps.series[b->series].mean_ns / total_ns;
    for (int region = 0; region < REGIONS; region++) {
        b->host_weight[region] = b->weight;
        if (b->p->recorded && profiled_ns[region] > 0)
            b->host_weight[region] =
                fmin(fmax(0, step_ns[region]) / profiled_ns[region], MAX_SCALE_UP * b->weight);
    }
}

static void add_scope_cost(const builder *b, hs_scope_id id, hs_self_cost *sum) {
    const hs_cost *cost = &b->a->costs[id];
    sum->cpu_ns += b->host_weight[b->region[id]] * (double)hs_max(0, cost->self_ns - cost->backward_ns) +
                   b->host_weight[HS_SPAN_BACKWARD] * (double)cost->backward_ns;
    sum->device_ns += b->weight * (double)cost->device_ns;
    sum->bytes += b->weight * (double)(cost->host_bytes + cost->device_bytes);
}

/* Adds each scope's cost to its owner: the nearest scope of that kind, which may be the scope itself. */
static bool add_scopes(builder *b, hs_cost_dimension dimension, hs_scope_kind kind) {
    hs_scope_id *owners = hs_new_ids(b->p->scopes.len);
    bool ok = owners;
    for (hs_scope_id id = 0; ok && id < b->p->scopes.len; id++) {
        const hs_scope *scope = &b->p->scopes.at[id];
        if (scope->kind == kind)
            owners[id] = id;
        else if (scope->parent != HS_NONE)
            owners[id] = owners[scope->parent];
        if (owners[id] == HS_NONE || !scope_counts(b, id))
            continue;
        const hs_scope *owner = &b->p->scopes.at[owners[id]];
        hs_self_cost *sum = cost_for(b, dimension, owner->name, kind == HS_SCOPE_LINE ? owner : NULL);
        if (!sum) {
            ok = false;
            break;
        }
        add_scope_cost(b, id, sum);
        if (owner == scope)
            sum->calls += b->weight * (double)scope->hits;
    }
    free(owners);
    return ok;
}

/* A checkpoint or a garbage collection may be too rare for a window to see, but the recorder times every one.
 * So a line costs at least its mean time in such stalls. */
static bool add_stalls(builder *b) {
    const hs_steps *steps = &b->a->steps;
    double *stalled_ns = hs_new(double, b->p->scopes.len);
    if (!stalled_ns)
        return false;
    for (size_t i = 0; i < b->p->stall_events.len; i++) {
        const hs_stall_event *stall = &b->p->stall_events.at[i];
        size_t begun = hs_steps_until(steps, stall->start_ns);
        const hs_step *step = begun ? &steps->list.at[begun - 1] : NULL;
        hs_scope_id line = hs_scope_nearest(b->p, stall->scope, HS_SCOPE_LINE);
        if (line != HS_NONE && step_counts(b, step) && stall->start_ns < step->end_ns)
            stalled_ns[line] += hs_share(stall->dur_ns, steps->series[b->series].timed);
    }
    bool ok = true;
    for (hs_scope_id id = 0; ok && id < b->p->scopes.len; id++) {
        if (stalled_ns[id] <= 0)
            continue;
        const hs_scope *line = &b->p->scopes.at[id];
        hs_self_cost *sum = cost_for(b, HS_COST_OF_LINES, line->name, line);
        if (sum)
            sum->cpu_ns = fmax(sum->cpu_ns, stalled_ns[id]);
        else
            ok = false;
    }
    free(stalled_ns);
    return ok;
}

/* Does nothing for events that get no row: Python frames, step markers and hidden operators. */
static bool add_op_time(builder *b, hs_row row, double ns, double calls) {
    if (b->p->events.kind[row] == HS_EVENT_FRAME || hs_event_is(b->a, row, HS_IS_STEP | HS_IS_HIDDEN))
        return true;
    hs_self_cost *sum = cost_for(b, HS_COST_OF_OPS, b->p->events.name[row], NULL);
    if (!sum)
        return false;
    sum->cpu_ns += ns;
    sum->calls += calls;
    return true;
}

static double event_weight(const builder *b, hs_row row) {
    hs_row outer = b->a->outer_op[row];
    if (outer != HS_NONE && hs_event_is_backward(b->a, outer))
        return b->host_weight[HS_SPAN_BACKWARD];
    hs_scope_id scope = hs_event_scope(b->a, row);
    return scope == HS_NONE ? b->weight : b->host_weight[b->region[scope]];
}

/* Each event's time is added to its own row and taken off its parent's, which leaves self times. */
static bool add_ops(builder *b) {
    const hs_events *events = &b->p->events;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (!time_counts(b, events->start_ns[row]))
            continue;
        hs_row parent = b->a->parent[row];
        double ns = (double)events->dur_ns[row];
        if (!add_op_time(b, row, ns * event_weight(b, row), b->weight))
            return false;
        if (parent != HS_NONE && !add_op_time(b, parent, -ns * event_weight(b, parent), 0))
            return false;
    }
    return true;
}

static bool add_kernels(builder *b) {
    const hs_gpu_events *gpu = &b->p->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION || !time_counts(b, gpu->start_ns[row]))
            continue;
        hs_self_cost *sum = cost_for(b, HS_COST_OF_KERNELS, gpu->name[row], NULL);
        if (!sum)
            return false;
        sum->device_ns += b->weight * (double)gpu->dur_ns[row];
        sum->calls += b->weight;
    }
    return true;
}

bool hs_step_costs_fill(hs_step_costs *costs, const hs_analysis *a, hs_series_id id) {
    assert(a->stage == HS_STAGE_ALL);
    const hs_profile *p = a->profile;
    builder b = {.out = costs, .a = a, .p = p, .series = id, .region = hs_new(uint8_t, p->scopes.len)};
    bool ok = b.region && hs_profile_sources(p, &b.sources);
    if (ok) {
        find_regions(&b);
        find_weights(&b);
        costs->weight = b.weight;
        ok = add_scopes(&b, HS_COST_OF_LINES, HS_SCOPE_LINE) &&
             add_scopes(&b, HS_COST_OF_MODULES, HS_SCOPE_MODULE) && add_stalls(&b) && add_ops(&b) &&
             add_kernels(&b);
    }
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
        hs_map_free(&b.index[dimension]);
    hs_map_free(&b.sources);
    free(b.region);
    return ok;
}

void hs_step_costs_free(hs_step_costs *costs) {
    for (hs_cost_dimension dimension = 0; dimension < HS_COST_DIMENSIONS; dimension++)
        hs_vec_free(&costs->rows[dimension]);
    hs_strings_free(&costs->strings);
    *costs = (hs_step_costs){0};
}
