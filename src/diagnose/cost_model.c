/* cost_model.c: a trace is its own run, so its times need no scaling. */
#include "diagnose/cost_model.h"

#include "analyze/steps/gpu_clock.h"

#include <math.h>

/* The profiler does not slow kernels, so a window shows how long the GPU is busy in any step. */
static double share_without_kernels(const hs_rule_context *c, hs_series_id id, bool counts_collectives) {
    const hs_profile *p = c->profile;
    double busy_share = 0;
    int64_t until_ns = INT64_MIN;
    for (hs_compute_event event = {0}; hs_cost_next_compute_event(c, &event);) {
        if (!counts_collectives && c->a->op_classes[p->gpu_events.name[event.kernel]] & HS_IS_COLLECTIVE)
            continue;
        int64_t start_ns = p->gpu_events.start_ns[event.kernel], end_ns = start_ns + event.ns;
        const hs_cost_cell *cell = hs_cost_cell_at(&c->a->table, event.time_ns);
        if (end_ns > until_ns && cell && cell->part.series == id)
            busy_share += hs_cost_share(c, event.time_ns, end_ns - hs_max(start_ns, until_ns));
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

void hs_cost_measure_idle_gpu(hs_rule_context *c) {
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        c->idle_shares[id] = idle_share(c, id);
}

double hs_cost_exposed_share(const hs_rule_context *c, double share) {
    if (!c->on_gpu)
        return share;
    double evaluation_share = c->a->steps.series[HS_SERIES_EVALUATION].run_share;
    return fmin(share, c->idle_shares[HS_SERIES_MAIN] * (1 - evaluation_share) +
                           c->idle_shares[HS_SERIES_EVALUATION] * evaluation_share);
}

double hs_cost_share(const hs_rule_context *c, int64_t time_ns, int64_t dur_ns) {
    if (!c->profile->recorded)
        return hs_share(dur_ns, c->run_ns);
    const hs_cost_cell *cell = hs_cost_cell_at(&c->a->table, time_ns);
    return cell ? cell->steady_repeats * hs_share(dur_ns, c->run_ns) : 0;
}

void hs_claim_host_event(hs_claim *claim, const hs_rule_context *c, hs_row row) {
    int64_t time_ns = hs_event_probe_ns(&c->profile->events, row), dur_ns = c->profile->events.dur_ns[row];
    hs_claim_event(claim, c, time_ns, dur_ns, hs_cost_share(c, time_ns, dur_ns));
}

/* An operator gets its part of what the samples give its line's operators. */
static double operator_share(const hs_rule_context *c, int64_t time_ns, int64_t dur_ns) {
    if (!c->profile->recorded)
        return hs_share(dur_ns, c->run_ns);
    const hs_cost_cell *cell = hs_cost_cell_at(&c->a->table, time_ns);
    return cell ? hs_cell_share(c, cell) * hs_cost_op_scale(cell) * hs_share(dur_ns, cell->ns) : 0;
}

int64_t hs_cost_profiled_steps(const hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!p->recorded)
        return hs_max(1, c->steps->count);
    /* Other windows are on calls that training makes only occasionally, or on a job too short for any other.
     */
    int64_t in_main_windows = 0, in_others = 0;
    for (uint32_t i = 0; i < p->windows.len; i++) {
        if (!hs_window_shows(c->a, i, HS_SERIES_MAIN))
            continue;
        if (p->windows.at[i].is_main)
            in_main_windows += c->a->steps.windows[i].steps;
        else
            in_others += c->a->steps.windows[i].steps;
    }
    return hs_max(1, in_main_windows ? in_main_windows : in_others);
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
        int64_t time_ns = hs_event_probe_ns(events, row);
        *event = (hs_compute_event){
            .next = row + 1,
            .op = row,
            .kernel = HS_NONE,
            .time_ns = time_ns,
            .ns = events->dur_ns[row],
            .share = operator_share(c, time_ns, events->dur_ns[row]),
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
        int64_t time_ns = hs_launch_probe_ns(c->a, row);
        *event = (hs_compute_event){
            .next = row + 1,
            .op = launch == HS_NONE ? HS_NONE : c->a->outer_op[launch],
            .kernel = row,
            .time_ns = time_ns,
            .ns = gpu->dur_ns[row],
            .share = hs_cost_share(c, time_ns, gpu->dur_ns[row]),
        };
        return true;
    }
    return false;
}

bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *event) {
    return c->device ? next_gpu_event(c, event) : !c->on_gpu && next_operator(c, event);
}
