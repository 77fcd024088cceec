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

static int64_t time_in_scope(const hs_profile *p, hs_scope_id scope, int64_t start_ns, int64_t end_ns) {
    int64_t total_ns = 0;
    for (size_t i = hs_segment_at(p, start_ns);
         i < p->segments.len && (!i || p->segments.at[i - 1].end_ns < end_ns); i++)
        if (p->segments.at[i].scope == scope)
            total_ns += hs_segment_overlap(p, i, start_ns, end_ns);
    return total_ns;
}

hs_scope_id hs_scope_nearest(const hs_profile *p, hs_scope_id scope, hs_scope_kind kind) {
    while (scope != HS_NONE && p->scopes.at[scope].kind != kind)
        scope = p->scopes.at[scope].parent;
    return scope;
}

bool hs_scope_within(const hs_profile *p, hs_scope_id scope, hs_scope_id outer) {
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

typedef struct {
    hs_analysis *a;
    hs_map origins; /* Sequence number to the scope of the latest forward operator that bore it. */
    hs_scope_id last_origin;
    hs_row last_node;        /* The latest backward node, if no forward operator has come since. */
    hs_scope_id *waiting_in; /* For each thread, where the timeline was as its outermost operator began. */
} joiner;

/* The two clocks may differ by a fraction of a microsecond, so look a little way into the event. */
hs_scope_id hs_timeline_scope(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    if (!a->profile->segments.len)
        return hs_event_scope(a, row);
    return scope_at(a->profile, events->start_ns[row] + hs_min(events->dur_ns[row] / 2, 2 * HS_US));
}

/* An operator that makes several nodes, as one that writes into a view does, bears only the first one's
 * number. */
static hs_scope_id origin_of(const joiner *j, uint32_t number) {
    enum { MOST_NODES = 8 };
    hs_scope_id origin = HS_NONE;
    for (uint32_t back = 0; origin == HS_NONE && back < MOST_NODES; back++)
        origin = hs_map_get(&j->origins, number - back);
    return origin;
}

/* A node with no number, such as AccumulateGrad, runs right after the node that feeds it. */
static void credit_backward(joiner *j, hs_row row, hs_scope_id waiting_in) {
    hs_analysis *a = j->a;
    const hs_events *events = &a->profile->events;
    if (events->link[row] != HS_NONE)
        j->last_origin = origin_of(j, events->link[row]);
    /* Autograd's own time between two nodes is spent on getting to the second. */
    int64_t start_ns = events->start_ns[row];
    if (j->last_node != HS_NONE && a->profile->recorded)
        start_ns = hs_min(start_ns, hs_event_end(events, j->last_node));
    j->last_node = row;
    hs_scope_id origin = a->scope[row] = j->last_origin != HS_NONE ? j->last_origin : waiting_in;
    if (origin == HS_NONE)
        return;
    int64_t moved_ns = events->dur_ns[row];
    if (waiting_in != HS_NONE) {
        if (a->profile->segments.len)
            moved_ns = time_in_scope(a->profile, waiting_in, start_ns, hs_event_end(events, row));
        a->costs[waiting_in].self_ns -= moved_ns;
    }
    hs_cost_add(&a->costs[origin],
                &(hs_cost){.self_ns = moved_ns, .op_ns = moved_ns, .backward_ns = moved_ns});
}

static bool join_event(joiner *j, hs_row row) {
    hs_analysis *a = j->a;
    const hs_events *events = &a->profile->events;
    hs_row outer = a->outer_op[row];
    bool backward = outer != HS_NONE && hs_event_is_backward(a, outer);
    bool on_timeline = backward || events->thread[row] == a->main_thread || !a->profile->segments.len;
    hs_scope_id here = on_timeline ? hs_timeline_scope(a, row) : HS_NONE,
                *waiting_in = &j->waiting_in[events->thread[row]];
    a->scope[row] = here;
    if (outer == row) {
        *waiting_in = here;
        j->last_node = backward ? j->last_node : HS_NONE;
        if (backward)
            credit_backward(j, row, here);
        else if (here != HS_NONE)
            hs_cost_add(&a->costs[here], &(hs_cost){.op_ns = events->dur_ns[row], .ops = 1});
    } else if (outer != HS_NONE &&
               (here == HS_NONE ||
                !hs_scope_within(a->profile, a->profile->scopes.at[here].parent, *waiting_in))) {
        a->scope[row] = a->scope[outer]; /* Unless the operator has called back into the user's code. */
    }
    /* Several operators may bear one number; the last of them is the one that made the node. */
    bool numbered = events->kind[row] == HS_EVENT_OP && events->link[row] != HS_NONE &&
                    !hs_event_is(a, row, HS_IS_BACKWARD);
    return !numbered || hs_map_put(&j->origins, events->link[row], a->scope[row]);
}

hs_scope_id hs_allocation_scope(const hs_analysis *a, hs_row allocation) {
    const hs_allocations *allocations = &a->profile->allocations;
    hs_row around = a->allocator[allocation];
    if (around != HS_NONE && a->outer_op[around] != HS_NONE)
        return hs_event_scope(a, around);
    return allocations->thread[allocation] == a->main_thread
               ? scope_at(a->profile, allocations->time_ns[allocation])
               : HS_NONE;
}

static void add_devices_and_memory(hs_analysis *a) {
    const hs_profile *p = a->profile;
    for (hs_row row = 0; row < p->work.rows.len; row++)
        if (hs_event_scope(a, a->launch[row]) != HS_NONE)
            a->costs[a->scope[a->launch[row]]].device_ns += p->work.dur_ns[row];
    for (hs_row row = 0; row < p->allocations.rows.len; row++) {
        hs_scope_id scope = p->allocations.bytes[row] > 0 ? hs_allocation_scope(a, row) : HS_NONE;
        if (scope != HS_NONE)
            *(p->allocations.device[row] == HS_HOST ? &a->costs[scope].host_bytes
                                                    : &a->costs[scope].device_bytes) +=
                p->allocations.bytes[row];
    }
}

bool hs_attribute(hs_analysis *a) {
    const hs_profile *p = a->profile;
    if (!p->scopes.len)
        return true;
    joiner j = {
        .a = a, .last_origin = HS_NONE, .last_node = HS_NONE, .waiting_in = hs_new_ids(p->threads.len)};
    a->costs = hs_new(hs_cost, p->scopes.len);
    if (!a->scope)
        a->scope = hs_new_ids(p->events.rows.len);
    bool ok = a->costs && a->scope && j.waiting_in;
    for (hs_row row = 0; ok && row < p->events.rows.len; row++)
        ok = join_event(&j, row);
    for (size_t i = 0; ok && i < p->scopes.len; i++)
        a->costs[i].self_ns = hs_max(0, a->costs[i].self_ns + p->scopes.at[i].self_ns);
    if (ok)
        add_devices_and_memory(a);
    hs_map_free(&j.origins);
    free(j.waiting_in);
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
    const hs_profile *p = a->profile;
    hs_cost *sums = hs_new(hs_cost, p->scopes.len);
    for (size_t i = p->scopes.len; sums && i-- > 0;) {
        hs_cost_add(&sums[i], &a->costs[i]);
        if (p->scopes.at[i].parent != HS_NONE)
            hs_cost_add(&sums[p->scopes.at[i].parent], &sums[i]);
    }
    return sums;
}
