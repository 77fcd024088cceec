/* attribution.c: one pass over the events, in order of time, that gives each event a scope and adds up the
 * scopes' costs. A backward node finds its forward operator by autograd's sequence number. */
#include "analyze/attribution.h"

#include "base/intervals.h"

size_t hs_segment_at(const hs_profile *p, int64_t ns) {
    return hs_count_until(p->segments.at, p->segments.len, sizeof *p->segments.at, ns);
}

int64_t hs_segment_overlap(const hs_profile *p, size_t segment, int64_t start_ns, int64_t end_ns) {
    if (segment >= p->segments.len)
        return 0;
    int64_t from_ns = segment ? hs_max(start_ns, p->segments.at[segment - 1].end_ns) : start_ns;
    return hs_max(0, hs_min(end_ns, p->segments.at[segment].end_ns) - from_ns);
}

static hs_scope_id scope_at(const hs_profile *p, int64_t ns) {
    size_t segment = hs_segment_at(p, ns);
    return segment < p->segments.len ? p->segments.at[segment].scope : HS_NONE;
}

/* The nanoseconds of [start_ns, end_ns) during which `scope` was the innermost scope. */
static int64_t time_in_scope(const hs_profile *p, hs_scope_id scope, int64_t start_ns, int64_t end_ns) {
    int64_t total_ns = 0;
    for (size_t i = hs_segment_at(p, start_ns); i < p->segments.len; i++) {
        if (i > 0 && p->segments.at[i - 1].end_ns >= end_ns)
            break;
        if (p->segments.at[i].scope == scope)
            total_ns += hs_segment_overlap(p, i, start_ns, end_ns);
    }
    return total_ns;
}

hs_scope_id hs_scope_nearest(const hs_profile *p, hs_scope_id scope, hs_scope_kind kind) {
    while (scope != HS_NONE && p->scopes.at[scope].kind != kind)
        scope = p->scopes.at[scope].parent;
    return scope;
}

bool hs_scope_within(const hs_profile *p, hs_scope_id scope, hs_scope_id outer) {
    /* A parent's id is lower than its child's, so the climb can stop as soon as it passes `outer`. */
    while (scope != HS_NONE && scope > outer)
        scope = p->scopes.at[scope].parent;
    return scope == outer && scope != HS_NONE;
}

bool hs_scope_under_lines(const hs_profile *p, hs_scope_id scope, hs_str file, uint32_t first,
                          uint32_t last) {
    for (; scope != HS_NONE; scope = p->scopes.at[scope].parent) {
        const hs_scope *each = &p->scopes.at[scope];
        if (each->kind == HS_SCOPE_LINE && each->file == file && each->line >= first && each->line <= last)
            return true;
    }
    return false;
}

hs_scope_id hs_attribution_running_scope(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    if (!a->profile->segments.len)
        return hs_event_scope(a, row);
    return scope_at(a->profile, hs_event_probe_ns(events, row));
}

typedef struct {
    hs_analysis *a;
    hs_map forward_scopes; /* Sequence number to the scope of the latest forward operator that had it. */
    hs_scope_id last_forward_scope; /* What the latest backward node with a sequence number resolved to. */
    hs_row last_node; /* The latest backward node, or HS_NONE if a forward operator has come since. */
    hs_scope_id *caller_scope; /* For each thread, the scope that called its outermost operator. */
} attributor;

/* The scope of the forward operator that made the autograd node with this sequence number, or HS_NONE. An
 * operator that makes several nodes, such as a write into a view, has only the first node's number, so the
 * few numbers below are tried too. */
static hs_scope_id find_forward_scope(const attributor *t, uint32_t sequence_number) {
    enum { MAX_NODES_PER_OP = 8 };
    hs_scope_id scope = HS_NONE;
    for (uint32_t back = 0; scope == HS_NONE && back < MAX_NODES_PER_OP; back++)
        scope = hs_map_get(&t->forward_scopes, sequence_number - back);
    return scope;
}

/* Moves the time of an outermost backward node from `running`, the scope that called backward(), to the scope
 * of its forward operator. */
static void charge_backward_node(attributor *t, hs_row row, hs_scope_id running) {
    hs_analysis *a = t->a;
    const hs_events *events = &a->profile->events;
    /* A node with no sequence number, such as AccumulateGrad, runs right after the node that feeds it, and
     * so keeps that node's scope. */
    if (events->link[row] != HS_NONE)
        t->last_forward_scope = find_forward_scope(t, events->link[row]);
    /* The engine's own time between two nodes is charged to the second. */
    int64_t start_ns = events->start_ns[row];
    if (t->last_node != HS_NONE && a->profile->recorded)
        start_ns = hs_min(start_ns, hs_event_end(events, t->last_node));
    t->last_node = row;

    hs_scope_id scope = t->last_forward_scope != HS_NONE ? t->last_forward_scope : running;
    a->scope[row] = scope;
    if (scope == HS_NONE)
        return;
    int64_t moved_ns = events->dur_ns[row];
    if (running != HS_NONE) {
        if (a->profile->segments.len)
            moved_ns = time_in_scope(a->profile, running, start_ns, hs_event_end(events, row));
        a->costs[running].self_ns -= moved_ns;
    }
    hs_cost_add(&a->costs[scope],
                &(hs_cost){.self_ns = moved_ns, .op_ns = moved_ns, .backward_ns = moved_ns});
}

/* Whether `running` lies strictly inside `caller`, the scope that called the outermost operator. That means
 * that the operator has called back into the user's code, as a hook or a custom function does. */
static bool is_callback(const hs_profile *p, hs_scope_id running, hs_scope_id caller) {
    return running != HS_NONE && hs_scope_within(p, p->scopes.at[running].parent, caller);
}

static bool attribute_event(attributor *t, hs_row row) {
    hs_analysis *a = t->a;
    const hs_events *events = &a->profile->events;
    uint16_t thread = events->thread[row];
    hs_row outer = a->outer_op[row];
    bool in_backward = outer != HS_NONE && hs_event_is_backward(a, outer);
    /* Segments describe the main thread, and the autograd threads that it waits for. */
    bool can_have_scope = in_backward || thread == a->main_thread || !a->profile->segments.len;
    hs_scope_id running = can_have_scope ? hs_attribution_running_scope(a, row) : HS_NONE;
    a->scope[row] = running;
    if (outer == row) {
        t->caller_scope[thread] = running;
        if (in_backward) {
            charge_backward_node(t, row, running);
        } else {
            t->last_node = HS_NONE;
            if (running != HS_NONE)
                hs_cost_add(&a->costs[running], &(hs_cost){.op_ns = events->dur_ns[row], .ops = 1});
        }
    } else if (outer != HS_NONE && !is_callback(a->profile, running, t->caller_scope[thread])) {
        a->scope[row] = a->scope[outer];
    }
    /* Several operators may have one sequence number. The last of them made the node, so it overwrites. */
    bool is_numbered_forward_op = events->kind[row] == HS_EVENT_OP && events->link[row] != HS_NONE &&
                                  !hs_event_is(a, row, HS_IS_BACKWARD);
    return !is_numbered_forward_op || hs_map_put(&t->forward_scopes, events->link[row], a->scope[row]);
}

hs_scope_id hs_allocation_scope(const hs_analysis *a, hs_row allocation) {
    const hs_allocations *allocations = &a->profile->allocations;
    assert(allocation < allocations->rows.len);
    hs_row event = a->allocator[allocation];
    if (event != HS_NONE && a->outer_op[event] != HS_NONE)
        return hs_event_scope(a, event);
    if (allocations->thread[allocation] != a->main_thread)
        return HS_NONE;
    return scope_at(a->profile, allocations->time_ns[allocation]);
}

static void charge_gpu_events(hs_analysis *a) {
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        hs_scope_id scope = hs_event_scope(a, a->launch[row]);
        if (scope != HS_NONE)
            a->costs[scope].device_ns += gpu->dur_ns[row];
    }
}

static void charge_allocations(hs_analysis *a) {
    const hs_allocations *allocations = &a->profile->allocations;
    for (hs_row row = 0; row < allocations->rows.len; row++) {
        int64_t bytes = allocations->bytes[row];
        hs_scope_id scope = bytes > 0 ? hs_allocation_scope(a, row) : HS_NONE;
        if (scope == HS_NONE)
            continue;
        if (allocations->device[row] == HS_HOST)
            a->costs[scope].host_bytes += bytes;
        else
            a->costs[scope].device_bytes += bytes;
    }
}

bool hs_attribution_run(hs_analysis *a) {
    assert(a->outer_op && a->allocator && !a->costs);
    const hs_profile *p = a->profile;
    if (!p->scopes.len)
        return true;
    attributor t = {.a = a,
                    .last_forward_scope = HS_NONE,
                    .last_node = HS_NONE,
                    .caller_scope = hs_new_ids(p->threads.len)};
    a->costs = hs_new(hs_cost, p->scopes.len);
    if (!a->scope) /* python_frames.c has set it if operators carry their own call stacks. */
        a->scope = hs_new_ids(p->events.rows.len);
    bool ok = a->costs && a->scope && t.caller_scope;
    for (hs_row row = 0; ok && row < p->events.rows.len; row++)
        ok = attribute_event(&t, row);
    if (ok) {
        /* So far `self_ns` holds only the backward time that was moved in or out. */
        for (size_t i = 0; i < p->scopes.len; i++)
            a->costs[i].self_ns = hs_max(0, a->costs[i].self_ns + p->scopes.at[i].self_ns);
        charge_gpu_events(a);
        charge_allocations(a);
    }
    hs_map_free(&t.forward_scopes);
    free(t.caller_scope);
    return ok;
}

void hs_cost_add(hs_cost *sum, const hs_cost *cost) {
    sum->self_ns += cost->self_ns;
    sum->op_ns += cost->op_ns;
    sum->backward_ns += cost->backward_ns;
    sum->ops += cost->ops;
    sum->device_ns += cost->device_ns;
    sum->host_bytes += cost->host_bytes;
    sum->device_bytes += cost->device_bytes;
}

hs_cost *hs_costs_inclusive(const hs_analysis *a) {
    assert(a->stage >= HS_STAGE_SCOPES);
    const hs_profile *p = a->profile;
    hs_cost *sums = hs_new(hs_cost, p->scopes.len);
    if (!sums)
        return NULL;
    /* Children come after their parents, so going backwards completes each sum before it is passed up. */
    for (size_t i = p->scopes.len; i-- > 0;) {
        hs_cost_add(&sums[i], &a->costs[i]);
        hs_scope_id parent = p->scopes.at[i].parent;
        assert(parent == HS_NONE || parent < i);
        if (parent != HS_NONE)
            hs_cost_add(&sums[parent], &sums[i]);
    }
    return sums;
}
