/* cost_model.c: scales what windows and traces saw to the whole run. Windows on the same steps form a group,
 * which is known by the index of its first window. */
#include "diagnose/cost_model.h"

#include "analyze/steps/gpu_clock.h"

#include <math.h>

/* About what torch's profiler adds for each event that it records with shapes and memory. */
#define EVENT_COST_NS (3 * HS_US / 2)
/* A window that is slower than this probably saw other work than the usual step's. */
#define MAX_SLOWDOWN 2.0

static size_t events_before(const hs_events *events, int64_t ns) {
    return hs_count_until(events->start_ns, events->rows.len, sizeof(int64_t), ns - 1);
}

/* Whether the window was opened on a call that training makes only occasionally, while another window shows
 * the ordinary training step. */
static bool is_occasional(const hs_rule_context *c, uint32_t window) {
    const hs_profile *p = c->profile;
    const hs_window_steps *seen = c->a->steps.windows;
    assert(window < p->windows.len);
    if (seen[window].series != HS_SERIES_MAIN || p->windows.at[window].is_main)
        return false;
    for (uint32_t other = 0; other < p->windows.len; other++)
        if (seen[other].series == HS_SERIES_MAIN && p->windows.at[other].is_main)
            return true;
    return false;
}

static bool represents_series(const hs_rule_context *c, uint32_t group) {
    return !is_occasional(c, group) && !c->profile->windows.at[group].replaced;
}

double hs_cost_window_run_share(const hs_rule_context *c, uint32_t window) {
    if (is_occasional(c, window) && !c->profile->windows.at[window].replaced)
        return 0;
    return c->run_ns ? c->a->steps.series[c->a->steps.windows[window].series].run_share : 1;
}

static int64_t events_in_group(const hs_profile *p, uint32_t group) {
    int64_t count = 0;
    for (size_t i = 0; i < p->windows.len; i++) {
        const hs_window *window = &p->windows.at[i];
        if (window->group == group)
            count += (int64_t)(events_before(&p->events, window->end_ns) -
                               events_before(&p->events, window->start_ns));
    }
    return count;
}

/* Estimates how long the group's steps would have taken without the profiler. */
static int64_t unprofiled_ns(const hs_rule_context *c, uint32_t group) {
    const hs_window_steps *seen = &c->a->steps.windows[group];
    bool is_cut = c->profile->windows.at[group].cut;
    int64_t usual_ns = is_cut ? 0 : seen->steps * c->a->steps.series[seen->series].mean_ns;
    if (c->device && usual_ns)
        return usual_ns;
    int64_t overhead_ns = events_in_group(c->profile, group) * EVENT_COST_NS;
    int64_t corrected_ns = hs_max(seen->wall_ns - overhead_ns, seen->wall_ns / 2);
    return hs_max(corrected_ns, usual_ns);
}

static void fill_window_weights(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!p->recorded) {
        int64_t trace_ns = c->device ? c->device->span_ns : hs_operators_span_ns(c->a);
        c->window_weights[0] = hs_share(1, hs_max(c->run_ns, trace_ns));
        return;
    }
    /* The windows of a series together stand for that series' share of the run. */
    int64_t seen_ns[HS_SERIES_COUNT] = {0};
    for (uint32_t i = 0; i < p->windows.len; i++)
        if (p->windows.at[i].group == i && represents_series(c, i))
            seen_ns[c->a->steps.windows[i].series] += unprofiled_ns(c, i);
    for (uint32_t i = 0; i < p->windows.len; i++) {
        uint32_t group = p->windows.at[i].group;
        hs_series_id id = c->a->steps.windows[group].series;
        if (represents_series(c, group))
            c->window_weights[i] = hs_cost_window_run_share(c, group) * hs_share(1, seen_ns[id]);
    }
}

/* The profiler does not slow kernels, so a window shows how long the GPU is busy in any step. */
static double share_without_kernels(const hs_rule_context *c, hs_series_id id, bool counts_collectives) {
    const hs_profile *p = c->profile;
    double busy_share = 0;
    int64_t until_ns = INT64_MIN;
    for (hs_compute_event event = {0}; hs_cost_next_compute_event(c, &event);) {
        if (!counts_collectives && c->a->op_classes[p->gpu_events.name[event.kernel]] & HS_IS_COLLECTIVE)
            continue;
        int64_t start_ns = p->gpu_events.start_ns[event.kernel], end_ns = start_ns + event.ns;
        size_t opened = hs_windows_until(p, start_ns);
        if (end_ns > until_ns && opened && c->a->steps.windows[p->windows.at[opened - 1].group].series == id)
            busy_share += hs_cost_share(c, start_ns, end_ns - hs_max(start_ns, until_ns));
        until_ns = hs_max(until_ns, end_ns);
    }
    double run_share = c->a->steps.series[id].run_share;
    return run_share > 0 ? fmax(0, 1 - busy_share / run_share) : 1;
}

/* An upper bound, from the times between the CUDA events of the timed steps. It is 0 if there are none. */
static double idle_share_by_events(const hs_rule_context *c, hs_series_id id) {
    const hs_profile *p = c->profile;
    const hs_steps *steps = &c->a->steps;
    int64_t exposed_ns = 0;
    for (size_t i = 1; i < p->spans.len && p->queue_delays.len; i++) {
        const hs_span *span = &p->spans.at[i], *previous = span - 1;
        const hs_step *step = hs_step_of(steps, i);
        if (!step || !step->timed || step->series != id)
            continue;
        int64_t gap_start_ns = previous->start_ns + previous->dur_ns;
        exposed_ns += hs_gpu_clock_exposed_ns(p, gap_start_ns, span->start_ns - gap_start_ns);
        exposed_ns += hs_gpu_clock_exposed_ns(p, span->start_ns, span->dur_ns);
    }
    return fmin(1, hs_share(exposed_ns, steps->series[id].mean_ns * steps->series[id].timed));
}

static double idle_share(const hs_rule_context *c, hs_series_id id) {
    if (!c->on_gpu)
        return 1;
    if (!c->profile->recorded)
        return 1 - hs_share(c->device->busy_ns, c->device->span_ns);
    double by_kernels = c->device ? share_without_kernels(c, id, true) : 1;
    return c->device && !c->profile->queue_delays.len ? by_kernels
                                                      : fmin(by_kernels, idle_share_by_events(c, id));
}

double hs_cost_not_computing_share(const hs_rule_context *c) {
    return c->device && c->profile->recorded ? share_without_kernels(c, HS_SERIES_MAIN, false) : 1;
}

bool hs_cost_weigh_windows(hs_rule_context *c) {
    c->window_weights = hs_new(double, c->profile->windows.len);
    if (!c->window_weights)
        return false;
    fill_window_weights(c);
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        c->idle_shares[id] = idle_share(c, id);
    return true;
}

double hs_cost_exposed_share(const hs_rule_context *c, double share) {
    if (!c->on_gpu)
        return share;
    double evaluation_share = c->a->steps.series[HS_SERIES_EVALUATION].run_share;
    return fmin(share, c->idle_shares[HS_SERIES_MAIN] * (1 - evaluation_share) +
                           c->idle_shares[HS_SERIES_EVALUATION] * evaluation_share);
}

double hs_cost_share(const hs_rule_context *c, int64_t start_ns, int64_t dur_ns) {
    const hs_profile *p = c->profile;
    size_t opened = p->recorded ? hs_windows_until(p, start_ns) : 1;
    return opened ? c->window_weights[opened - 1] * (double)dur_ns : 0;
}

double hs_cost_window_slowdown(const hs_rule_context *c, uint32_t window) {
    if (c->profile->windows.at[window].cut || is_occasional(c, window))
        return 1;
    const hs_window_steps *seen = &c->a->steps.windows[window];
    int64_t usual_ns = seen->steps * c->a->steps.series[seen->series].mean_ns;
    return fmax(1, fmin(MAX_SLOWDOWN, hs_share(seen->wall_ns, usual_ns)));
}

/* Upper bound: the operators' share of the profiled time. Lower bound: their share if all the profiler's
 * overhead fell in them, but at least half the upper bound. Returns the midpoint. */
static double tiny_ops_host_share(const hs_rule_context *c, uint32_t window, int64_t dur_ns) {
    const hs_window_steps *seen = &c->a->steps.windows[window];
    const hs_step_stats *series = &c->a->steps.series[seen->series];
    double upper = fmin(1, hs_share(dur_ns, seen->wall_ns));
    if (c->profile->windows.at[window].cut) {
        /* The window saw only part of a step, so its share is taken to hold for the model's phases alone. */
        int64_t other_phases_ns = series->phase_ns[HS_PHASE_OPTIMIZER] + series->phase_ns[HS_PHASE_FETCH];
        return upper * (1 - hs_share(other_phases_ns, series->mean_ns));
    }
    if (!seen->steps)
        return upper;
    double without_overhead = 1 - hs_share(seen->wall_ns - dur_ns, series->mean_ns * seen->steps);
    double lower = fmin(upper, fmax(without_overhead, upper / 2));
    return (upper + lower) / 2;
}

double hs_cost_tiny_ops_share(const hs_rule_context *c, uint32_t window, int64_t dur_ns, int64_t device_ns) {
    double host_share = tiny_ops_host_share(c, window, dur_ns);
    if (!c->on_gpu)
        return host_share;
    if (!c->device) /* Without kernels, nothing tells the GPU's idle time from its work within a phase. */
        return 0;
    const hs_window_steps *seen = &c->a->steps.windows[window];
    const hs_step_stats *series = &c->a->steps.series[seen->series];
    double fetch_share =
        series->manual_input ? 0 : hs_share(series->phase_ns[HS_PHASE_FETCH], series->mean_ns);
    double kernel_share = hs_share(device_ns, series->mean_ns * seen->steps);
    return fmin(host_share, fmax(0, c->idle_shares[seen->series] - fetch_share) + kernel_share);
}

int64_t hs_cost_profiled_steps(const hs_rule_context *c) {
    if (!c->profile->recorded)
        return hs_max(1, c->steps->count);
    int64_t steps = 0;
    for (uint32_t i = 0; i < c->profile->windows.len; i++)
        if (c->a->steps.windows[i].series == HS_SERIES_MAIN && c->window_weights[i] > 0)
            steps += c->a->steps.windows[i].steps;
    return hs_max(1, steps);
}

/* The profiler slows the host and not the GPU, so a window shows more idle time than other steps have. The
 * time by which the window was slower than usual is therefore taken off the idle time. If it was faster, the
 * other steps lose time to something that it did not see, such as a loader that falls behind. */
double hs_cost_host_bound_share(const hs_rule_context *c) {
    const hs_device *device = c->device;
    assert(device);
    int64_t idle_ns = device->idle_by_ns[HS_IDLE_LAUNCHING] + device->idle_by_ns[HS_IDLE_PYTHON];
    int64_t usual_ns = c->profile->recorded ? c->steps->mean_ns * hs_cost_profiled_steps(c) : 0;
    int64_t overhead_ns = usual_ns ? hs_min(idle_ns, hs_max(0, device->span_ns - usual_ns)) : 0;
    return hs_share(idle_ns - overhead_ns, hs_max(device->span_ns - overhead_ns, usual_ns));
}

static bool next_operator(const hs_rule_context *c, hs_compute_event *event) {
    const hs_events *events = &c->profile->events;
    for (hs_row row = event->next; row < events->rows.len; row++) {
        if (c->a->outer_op[row] != row)
            continue;
        *event = (hs_compute_event){
            .next = row + 1,
            .op = row,
            .kernel = HS_NONE,
            .ns = events->dur_ns[row],
            .share = hs_cost_share(c, events->start_ns[row], events->dur_ns[row]),
        };
        return true;
    }
    return false;
}

static bool next_gpu_event(const hs_rule_context *c, hs_compute_event *event) {
    const hs_gpu_events *gpu = &c->profile->gpu_events;
    for (hs_row row = event->next; row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION || gpu->device[row] != c->device->id)
            continue;
        hs_row launch = c->a->launch[row];
        *event = (hs_compute_event){
            .next = row + 1,
            .op = launch == HS_NONE ? HS_NONE : c->a->outer_op[launch],
            .kernel = row,
            .ns = gpu->dur_ns[row],
            .share = hs_cost_share(c, gpu->start_ns[row], gpu->dur_ns[row]),
        };
        return true;
    }
    return false;
}

bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *event) {
    return c->device ? next_gpu_event(c, event) : !c->on_gpu && next_operator(c, event);
}
