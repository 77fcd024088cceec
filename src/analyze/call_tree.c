/* call_tree.c: nests events by their times, and links GPU events to their launches by correlation id. Events
 * are sorted by start, so a parent's row is always lower than its child's. */
#include "analyze/call_tree.h"

#include "base/units.h"

/* Whether event `row` nests in the earlier event `outer`. This is torch's rule, except for runtime calls: in
 * a trace with whole microseconds, a call can end up to 1 us after its operator. */
static bool contains(const hs_events *events, hs_row outer, hs_row row) {
    int64_t outer_end_ns = hs_event_end(events, outer);
    if (events->kind[row] == HS_EVENT_CALL && events->kind[outer] != HS_EVENT_CALL) {
        /* Only a call with no duration may start exactly at the end. */
        int64_t first_ns = events->start_ns[row] + (events->dur_ns[row] > 0);
        return first_ns <= outer_end_ns && hs_event_end(events, row) <= outer_end_ns + HS_US;
    }
    return events->start_ns[row] < outer_end_ns && hs_event_end(events, row) <= outer_end_ns;
}

/* Whether `row` starts inside `outer` and ends after it, in a way that is worth reporting. Overlaps of up to
 * 1 us come from rounding, and annotations always cross the Python frames that open them. */
static bool crosses(const hs_events *events, hs_row outer, hs_row row) {
    int64_t outer_end_ns = hs_event_end(events, outer);
    return events->start_ns[row] + HS_US < outer_end_ns && hs_event_end(events, row) > outer_end_ns + HS_US &&
           events->kind[row] != HS_EVENT_FRAME && events->kind[outer] != HS_EVENT_FRAME;
}

bool hs_call_tree_build(hs_analysis *a) {
    assert(a->op_classes && !a->parent);
    const hs_events *events = &a->profile->events;
    /* The chain of parents from each thread's latest event is that thread's stack. */
    hs_row *latest = hs_new_ids(a->profile->threads.len);
    a->parent = hs_new_ids(events->rows.len);
    bool ok = latest && a->parent;
    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        if (hs_event_is(a, row, HS_IS_HIDDEN))
            continue;
        hs_row outer = latest[events->thread[row]];
        bool crossed = false;
        for (; outer != HS_NONE && !contains(events, outer, row); outer = a->parent[outer])
            crossed |= crosses(events, outer, row);
        a->profile->import_stats[HS_STAT_CROSSING] += crossed;
        a->parent[row] = outer;
        latest[events->thread[row]] = row;
    }
    free(latest);
    return ok;
}

static bool warn_of_missing_gpu_data(hs_analysis *a) {
    hs_profile *p = a->profile;
    int64_t lost = (int64_t)a->lost_launches.len;
    if (lost && lost == a->launches)
        return hs_profile_warn(
            p, "GPU data is missing: the trace has %s kernel launch%s but no kernels for them%s",
            hs_number(lost).text, lost == 1 ? "" : "es", p->cut_off ? ", because it is cut off" : "");
    if (lost * 100 > a->launches)
        return hs_profile_warn(p, "GPU data is missing for %s of %s kernel launches", hs_number(lost).text,
                               hs_number(a->launches).text);
    if (p->cut_off && (p->gpu_events.rows.len || p->device_names.len))
        return hs_profile_warn(p,
                               "GPU data is missing where the trace is cut off, so idle time cannot be told");
    return true;
}

/* The correlation id is the only link that every version of torch writes correctly. All the kernels of one
 * CUDA graph launch share an id. */
bool hs_call_tree_link_launches(hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    hs_map last_with_id = {0}; /* Correlation id to the last GPU event that has it. */
    a->launch = hs_new_ids(gpu->rows.len);
    bool ok = a->launch != NULL;
    for (hs_row row = 0; ok && row < gpu->rows.len; row++)
        if (gpu->correlation[row] != HS_NONE && gpu->kind[row] != HS_GPU_EVENT_ANNOTATION)
            ok = hs_map_put(&last_with_id, gpu->correlation[row], row);

    /* Link that one GPU event to the first runtime call with its id. */
    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        if (events->kind[row] != HS_EVENT_CALL)
            continue;
        hs_row launched = hs_map_get(&last_with_id, events->link[row]);
        bool is_launch = hs_event_is(a, row, HS_IS_LAUNCH);
        a->launches += is_launch;
        if (launched != HS_NONE && a->launch[launched] == HS_NONE)
            a->launch[launched] = row;
        else if (launched == HS_NONE && is_launch)
            ok = hs_vec_push(&a->lost_launches, row);
    }

    /* Copy the link to the other GPU events with the same id. */
    for (hs_row row = 0; ok && row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION)
            continue;
        if (gpu->correlation[row] != HS_NONE)
            a->launch[row] = a->launch[hs_map_get(&last_with_id, gpu->correlation[row])];
        if (a->launch[row] == HS_NONE)
            a->profile->import_stats[HS_STAT_ORPHAN_KERNEL]++;
    }
    hs_map_free(&last_with_id);
    return ok && warn_of_missing_gpu_data(a);
}

hs_row hs_gpu_event_owner(const hs_analysis *a, hs_row gpu_event) {
    enum { MAX_ANCESTORS = 256 }; /* Keeps a pathologically deep tree from costing quadratic time. */
    assert(gpu_event < a->profile->gpu_events.rows.len);
    const hs_events *events = &a->profile->events;
    hs_row call = a->launch[gpu_event];
    hs_row row = call, fallback = call;
    for (int climbed = 0; row != HS_NONE && climbed < MAX_ANCESTORS; climbed++) {
        if (hs_event_is_op(events, row))
            return row;
        if (fallback == call && events->kind[row] == HS_EVENT_ANNOTATION)
            fallback = row;
        row = a->parent[row];
    }
    return fallback;
}

bool hs_gpu_events_share_launch(const hs_analysis *a, hs_row first, hs_row second) {
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    assert(first < gpu->rows.len && second < gpu->rows.len);
    uint32_t id = gpu->correlation[first];
    /* Correlation ids start at 1, so 0 names no launch. */
    return id != HS_NONE && id != 0 && id == gpu->correlation[second];
}

/* Old traces give annotations the same category as operators, so an operator must also have an operator's
 * name or a sequence number. */
static bool is_real_operator(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    if (!hs_event_is_op(events, row) || hs_event_is(a, row, HS_IS_HIDDEN))
        return false;
    return hs_event_is(a, row, HS_IS_OPERATOR | HS_IS_BACKWARD) || events->link[row] != HS_NONE;
}

bool hs_call_tree_find_outer_ops(hs_analysis *a) {
    /* The main thread is elected: each outermost forward operator is one vote. A step marker or an optimizer
     * step is so many votes that its thread wins, however few operators that thread runs. */
    enum { VOTES_PER_STEP = 1 << 20 };
    assert(a->parent);
    const hs_events *events = &a->profile->events;
    int64_t *votes = hs_new(int64_t, a->profile->threads.len);
    a->outer_op = hs_new_ids(events->rows.len);
    bool ok = votes && a->outer_op;
    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        uint16_t thread = events->thread[row];
        if (a->parent[row] != HS_NONE)
            a->outer_op[row] = a->outer_op[a->parent[row]];
        if (a->outer_op[row] == HS_NONE && is_real_operator(a, row)) {
            a->outer_op[row] = row;
            if (!hs_event_is_backward(a, row))
                votes[thread]++;
        }
        if (hs_event_is(a, row, HS_IS_STEP | HS_IS_OPTIMIZER))
            votes[thread] += VOTES_PER_STEP;
        if (votes[thread] > votes[a->main_thread])
            a->main_thread = thread;
    }
    free(votes);
    return ok;
}

bool hs_call_tree_find_allocators(hs_analysis *a) {
    assert(a->parent);
    const hs_events *events = &a->profile->events;
    const hs_allocations *allocations = &a->profile->allocations;
    hs_row *innermost = hs_new_ids(a->profile->threads.len); /* The top of each thread's stack. */
    hs_row next_event = 0;
    a->allocator = hs_new_ids(allocations->rows.len);
    bool ok = innermost && a->allocator;
    for (hs_row row = 0; ok && row < allocations->rows.len; row++) {
        int64_t time_ns = allocations->time_ns[row];
        for (; next_event < events->rows.len && events->start_ns[next_event] <= time_ns; next_event++)
            if (!hs_event_is(a, next_event, HS_IS_HIDDEN))
                innermost[events->thread[next_event]] = next_event;
        uint16_t thread = allocations->thread[row];
        hs_row event = innermost[thread];
        while (event != HS_NONE && hs_event_end(events, event) < time_ns)
            event = a->parent[event];
        innermost[thread] = event;
        a->allocator[row] = event;
    }
    free(innermost);
    return ok;
}
