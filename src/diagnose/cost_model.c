/* From what a window or a trace saw to what it costs the run. */
#include "analyze/attribution.h"
#include "diagnose/context.h"

#include <math.h>

/* About what torch's profiler adds for each event that it records with shapes and memory. */
#define EVENT_COST_NS (3 * HS_US / 2)
/* A window that is slower still probably saw other work than the usual step's. */
#define MOST_SLOWDOWN 2.0

static size_t first_event_at(const hs_events *events, int64_t ns) {
    return hs_count_until(events->start_ns, events->rows.len, sizeof(int64_t), ns - 1);
}

/* A window on a call that training makes only now and then says nothing of the usual step. */
static bool is_occasional(const hs_rule_context *c, uint32_t leader) {
    const hs_window_steps *seen = c->a->steps.windows;
    for (uint32_t other = 0; other < c->profile->windows.len; other++)
        if (seen[leader].series == HS_SERIES_MAIN && seen[other].series == HS_SERIES_MAIN &&
            c->profile->windows.at[other].is_main && !c->profile->windows.at[leader].is_main)
            return true;
    return false;
}

static bool stands_for_series(const hs_rule_context *c, uint32_t leader) {
    return !is_occasional(c, leader) && !c->profile->windows.at[leader].replaced;
}

double hs_cost_window_run_share(const hs_rule_context *c, uint32_t window) {
    if (is_occasional(c, window) && !c->profile->windows.at[window].replaced)
        return 0;
    return c->run_ns ? c->a->steps.series[c->a->steps.windows[window].series].run_share : 1;
}

/* How long the window's steps would have taken without it. */
static int64_t unprofiled_ns(const hs_rule_context *c, uint32_t leader) {
    const hs_profile *p = c->profile;
    const hs_window_steps *seen = &c->a->steps.windows[leader];
    int64_t usual_ns = seen->steps * c->a->steps.series[seen->series].mean_ns, events = 0;
    for (size_t i = 0; i < p->windows.len; i++)
        if (p->windows.at[i].leader == leader)
            events += (int64_t)(first_event_at(&p->events, p->windows.at[i].end_ns) -
                                first_event_at(&p->events, p->windows.at[i].start_ns));
    if (c->device && usual_ns && !p->windows.at[leader].cut)
        return usual_ns;
    return hs_max(hs_max(seen->wall_ns - events * EVENT_COST_NS, seen->wall_ns / 2),
                  p->windows.at[leader].cut ? 0 : usual_ns);
}

bool hs_cost_weigh_windows(hs_rule_context *c) {
    const hs_profile *p = c->profile;
    if (!(c->window_weights = hs_new(double, p->windows.len)))
        return false;
    if (!p->recorded) {
        c->window_weights[0] =
            hs_share(1, hs_max(c->run_ns, c->device ? c->device->span_ns : hs_operators_span_ns(c->a)));
        return true;
    }
    int64_t seen_ns[HS_SERIES_COUNT] = {0};
    for (uint32_t i = 0; i < p->windows.len; i++)
        if (p->windows.at[i].leader == i && stands_for_series(c, i))
            seen_ns[c->a->steps.windows[i].series] += unprofiled_ns(c, i);
    for (uint32_t i = 0; i < p->windows.len; i++) {
        uint32_t leader = p->windows.at[i].leader;
        hs_series_id id = c->a->steps.windows[leader].series;
        if (stands_for_series(c, leader))
            c->window_weights[i] = hs_cost_window_run_share(c, leader) * hs_share(1, seen_ns[id]);
    }
    return true;
}

double hs_cost_share(const hs_rule_context *c, int64_t at_ns, int64_t ns) {
    const hs_profile *p = c->profile;
    size_t begun = p->recorded ? hs_windows_until(p, at_ns) : 1;
    return begun ? c->window_weights[begun - 1] * (double)ns : 0;
}

double hs_cost_window_slowdown(const hs_rule_context *c, uint32_t window) {
    const hs_window_steps *seen = &c->a->steps.windows[window];
    int64_t usual_ns = seen->steps * c->a->steps.series[seen->series].mean_ns;
    if (c->profile->windows.at[window].cut || is_occasional(c, window))
        return 1;
    return fmax(1, fmin(MOST_SLOWDOWN, hs_share(seen->wall_ns, usual_ns)));
}

/* The true share lies between its share of the window and what is left if the whole slowdown is put down to
 * it. */
double hs_cost_tiny_ops_share(const hs_rule_context *c, uint32_t window, int64_t ns) {
    const hs_window_steps *seen = &c->a->steps.windows[window];
    const hs_series *series = &c->a->steps.series[seen->series];
    double most = fmin(1, hs_share(ns, seen->wall_ns));
    if (c->profile->windows.at[window].cut)
        return most * (1 - hs_share(series->phase_ns[HS_PHASE_OPTIMIZER] + series->phase_ns[HS_PHASE_FETCH],
                                    series->mean_ns));
    double least = 1 - hs_share(seen->wall_ns - ns, series->mean_ns * seen->steps);
    return seen->steps ? (most + fmin(most, fmax(least, most / 2))) / 2 : most;
}

int64_t hs_cost_profiled_steps(const hs_rule_context *c) {
    int64_t steps = c->profile->recorded ? 0 : c->steps->count;
    for (uint32_t i = 0; c->profile->recorded && i < c->profile->windows.len; i++)
        if (c->a->steps.windows[i].series == HS_SERIES_MAIN && c->window_weights[i] > 0)
            steps += c->a->steps.windows[i].steps;
    return hs_max(1, steps);
}

bool hs_context_in_span(const hs_rule_context *c, hs_row row, hs_span_kind kind) {
    const hs_profile *p = c->profile;
    int64_t ns = p->events.start_ns[row];
    size_t begun = hs_count_until(p->spans.at, p->spans.len, sizeof *p->spans.at, ns);
    const hs_span *span = begun ? &p->spans.at[begun - 1] : NULL;
    return span && span->kind == kind && ns < span->start_ns + span->dur_ns;
}

/* The profiler slows the host and not the GPU, so the steps outside a window have less idle time than it
 * shows. */
double hs_cost_host_bound_share(const hs_rule_context *c) {
    const hs_device *device = c->device;
    int64_t starved_ns = device->idle_by_ns[HS_IDLE_LAUNCHING] + device->idle_by_ns[HS_IDLE_PYTHON];
    int64_t usual_ns = c->profile->recorded ? c->steps->mean_ns * hs_cost_profiled_steps(c) : 0;
    int64_t slowdown_ns = usual_ns ? hs_min(starved_ns, hs_max(0, device->span_ns - usual_ns)) : 0;
    return hs_share(starved_ns - slowdown_ns, device->span_ns - slowdown_ns);
}

bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *piece) {
    const hs_events *events = &c->profile->events;
    const hs_work *work = &c->profile->work;
    for (hs_row row = piece->next; row < (c->device ? work->rows.len : events->rows.len); row++) {
        if (!c->device && c->a->outer_op[row] == row) {
            *piece = (hs_compute_event){row + 1, row, HS_NONE, events->dur_ns[row],
                                        hs_cost_share(c, events->start_ns[row], events->dur_ns[row])};
            return true;
        }
        if (c->device && work->kind[row] != HS_WORK_ANNOTATION && work->device[row] == c->device->id) {
            hs_row launch = c->a->launch[row];
            *piece = (hs_compute_event){row + 1, launch == HS_NONE ? HS_NONE : c->a->outer_op[launch], row,
                                        work->dur_ns[row],
                                        hs_cost_share(c, work->start_ns[row], work->dur_ns[row])};
            return true;
        }
    }
    return false;
}

static bool on_one_line(const hs_profile *p, hs_scope_id a, hs_scope_id b) {
    return a == b || (a != HS_NONE && b != HS_NONE && p->scopes.at[a].file == p->scopes.at[b].file &&
                      p->scopes.at[a].line == p->scopes.at[b].line);
}

static void add_to(hs_line_cost *sum, int64_t ns, double share) {
    sum->count++;
    sum->ns += ns;
    sum->share += share;
}

void hs_line_costs_add(hs_line_costs *tally, const hs_rule_context *c, hs_scope_id scope, int64_t ns,
                       double share) {
    scope = c->profile->recorded ? hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE) : HS_NONE;
    add_to(&tally->all, ns, share);
    hs_line_cost *cheapest = tally->lines;
    for (hs_line_cost *line = tally->lines; line < tally->lines + tally->len; line++) {
        if (on_one_line(c->profile, line->scope, scope)) {
            add_to(line, ns, share);
            return;
        }
        cheapest = line->ns < cheapest->ns ? line : cheapest;
    }
    *(tally->len < HS_COUNT(tally->lines) ? &tally->lines[tally->len++] : cheapest) =
        (hs_line_cost){scope, 1, ns, share};
}

static int costlier_first(const void *left, const void *right) {
    const hs_line_cost *a = left, *b = right;
    return a->share != b->share ? (a->share < b->share) - (a->share > b->share)
                                : (a->ns < b->ns) - (a->ns > b->ns);
}

hs_line_cost hs_line_costs_top(hs_line_costs *tally) {
    qsort(tally->lines, tally->len, sizeof *tally->lines, costlier_first);
    return tally->len ? tally->lines[0] : (hs_line_cost){HS_NONE};
}

void hs_line_costs_locate(hs_line_costs *tally, const hs_rule_context *c, hs_finding *finding) {
    finding->at = hs_location_of(c->profile, hs_line_costs_top(tally).scope);
    for (size_t i = 1; i < tally->len && i < 3 && tally->lines[i].share * 5 >= tally->all.share; i++)
        hs_finding_relate(finding, hs_location_of(c->profile, tally->lines[i].scope), "this line too");
}

hs_line_costs hs_line_costs_of_stalls(const hs_rule_context *c, hs_episode_kind kind) {
    const hs_profile *p = c->profile;
    const hs_steps *steps = &c->a->steps;
    hs_line_costs tally = {0};
    int64_t until_ns = 0;
    for (size_t i = 0; i < steps->list.len; i++)
        until_ns = steps->list.at[i].whole ? hs_max(until_ns, steps->list.at[i].end_ns) : until_ns;
    for (size_t i = 0; until_ns && i < p->pauses.len; i++) {
        const hs_pause *pause = &p->pauses.at[i];
        if (pause->kind == kind && pause->start_ns >= c->first_step_end_ns && pause->start_ns < until_ns)
            hs_line_costs_add(&tally, c, pause->scope, pause->dur_ns, hs_share(pause->dur_ns, c->run_ns));
    }
    return tally;
}

hs_scope_id hs_line_costs_hottest(const hs_rule_context *c, const bool *chosen, int64_t *function_ns,
                                  bool *ok) {
    const hs_profile *p = c->profile;
    hs_map first_of = {0};
    int64_t *line_ns = hs_new(int64_t, p->scopes.len);
    hs_scope_id hottest = HS_NONE;
    *ok = *ok && line_ns;
    for (hs_scope_id id = 0; *ok && id < p->scopes.len; id++) {
        hs_scope_id line = chosen[id] ? hs_scope_nearest(p, id, HS_SCOPE_LINE) : HS_NONE;
        if (line == HS_NONE || !chosen[line])
            continue;
        uint32_t *first = hs_map_slot(&first_of, hs_key(p->scopes.at[line].file, p->scopes.at[line].line));
        if (!(*ok = first))
            break;
        *first = *first == HS_NONE ? line : *first;
        line_ns[*first] += c->a->costs[id].self_ns;
        if (hottest == HS_NONE || line_ns[*first] > line_ns[hottest])
            hottest = *first;
    }
    *function_ns = 0;
    for (hs_scope_id id = 0; hottest != HS_NONE && id < p->scopes.len; id++)
        if (p->scopes.at[id].file == p->scopes.at[hottest].file &&
            p->scopes.at[id].first_line == p->scopes.at[hottest].first_line)
            *function_ns += line_ns[id];
    hs_map_free(&first_of);
    free(line_ns);
    return hottest;
}
