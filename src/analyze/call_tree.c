#include "analyze/call_tree.h"

#include "base/units.h"

/* torch's rule, except for calls: whole-microsecond traces let one stick out of its operator a little. */
static bool holds(const hs_events *events, hs_row outer, hs_row row) {
    int64_t outer_end_ns = hs_event_end(events, outer);
    if (events->kind[row] == HS_EVENT_CALL && events->kind[outer] != HS_EVENT_CALL)
        return events->start_ns[row] + (events->dur_ns[row] > 0) <= outer_end_ns &&
               hs_event_end(events, row) <= outer_end_ns + HS_US;
    return events->start_ns[row] < outer_end_ns && hs_event_end(events, row) <= outer_end_ns;
}

/* Annotations cross Python frames by construction, and rounding makes others cross by a microsecond. */
static bool crosses(const hs_events *events, hs_row outer, hs_row row) {
    int64_t outer_end_ns = hs_event_end(events, outer);
    return events->start_ns[row] + HS_US < outer_end_ns && hs_event_end(events, row) > outer_end_ns + HS_US &&
           events->kind[row] != HS_EVENT_FRAME && events->kind[outer] != HS_EVENT_FRAME;
}

bool hs_tree_build(hs_analysis *a) {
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
        for (; outer != HS_NONE && !holds(events, outer, row); outer = a->parent[outer])
            crossed |= crosses(events, outer, row);
        a->profile->notices[HS_NOTICE_CROSSING] += crossed;
        a->parent[row] = outer;
        latest[events->thread[row]] = row;
    }
    free(latest);
    return ok;
}

static bool warn_of_missing_work(hs_analysis *a) {
    hs_profile *p = a->profile;
    int64_t lost = (int64_t)a->lost_launches.len;
    if (lost && lost == a->launches)
        return hs_profile_warn(
            p, "GPU data is missing: the trace has %s kernel launch%s but no kernels for them%s",
            hs_number(lost).text, lost == 1 ? "" : "es", p->cut_off ? ", because it is cut off" : "");
    if (lost * 100 > a->launches)
        return hs_profile_warn(p, "GPU data is missing for %s of %s kernel launches", hs_number(lost).text,
                               hs_number(a->launches).text);
    if (p->cut_off && (p->work.rows.len || p->device_names.len))
        return hs_profile_warn(p,
                               "GPU data is missing where the trace is cut off, so idle time cannot be told");
    return true;
}

/* The correlation id is the only link that every version writes correctly. One graph launch owns many rows.
 */
bool hs_tree_link_work(hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    const hs_work *work = &a->profile->work;
    hs_map row_of = {0};
    a->launch = hs_new_ids(work->rows.len);
    bool ok = a->launch;
    for (hs_row row = 0; ok && row < work->rows.len; row++)
        if (work->correlation[row] != HS_NONE && work->kind[row] != HS_WORK_ANNOTATION)
            ok = hs_map_put(&row_of, work->correlation[row], row);

    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        if (events->kind[row] != HS_EVENT_CALL)
            continue;
        hs_row launched = hs_map_get(&row_of, events->link[row]);
        a->launches += hs_event_is(a, row, HS_IS_LAUNCH);
        if (launched != HS_NONE && a->launch[launched] == HS_NONE)
            a->launch[launched] = row;
        else if (launched == HS_NONE && hs_event_is(a, row, HS_IS_LAUNCH))
            ok = hs_vec_push(&a->lost_launches, row);
    }

    for (hs_row row = 0; ok && row < work->rows.len; row++) {
        if (work->kind[row] == HS_WORK_ANNOTATION)
            continue;
        if (work->correlation[row] != HS_NONE)
            a->launch[row] = a->launch[hs_map_get(&row_of, work->correlation[row])];
        a->profile->notices[HS_NOTICE_ORPHAN_KERNEL] += a->launch[row] == HS_NONE;
    }
    hs_map_free(&row_of);
    return ok && warn_of_missing_work(a);
}

hs_row hs_work_owner(const hs_analysis *a, hs_row work) {
    enum { FARTHEST = 256 }; /* Keeps a pathologically deep tree from costing quadratic time. */
    const hs_events *events = &a->profile->events;
    hs_row call = a->launch[work], row = call, fallback = call;
    for (int climbed = 0; row != HS_NONE && climbed < FARTHEST; climbed++, row = a->parent[row]) {
        if (hs_event_is_op(events, row))
            return row;
        if (fallback == call && events->kind[row] == HS_EVENT_ANNOTATION)
            fallback = row;
    }
    return fallback;
}

bool hs_tree_find_outer_ops(hs_analysis *a) {
    enum { MARK_VOTES = 1 << 20 }; /* The thread that takes the steps wins, however few operators it runs. */
    const hs_events *events = &a->profile->events;
    int64_t *votes = hs_new(int64_t, a->profile->threads.len);
    a->outer_op = hs_new_ids(events->rows.len);
    bool ok = votes && a->outer_op;
    for (hs_row row = 0; ok && row < events->rows.len; row++) {
        uint16_t thread = events->thread[row];
        if (a->parent[row] != HS_NONE)
            a->outer_op[row] = a->outer_op[a->parent[row]];
        bool is_operator =
            hs_event_is_op(events, row) && !hs_event_is(a, row, HS_IS_HIDDEN) &&
            (hs_event_is(a, row, HS_IS_OPERATOR | HS_IS_BACKWARD) || events->link[row] != HS_NONE);
        if (a->outer_op[row] == HS_NONE && is_operator) {
            a->outer_op[row] = row;
            votes[thread] += !hs_event_is_backward(a, row);
        }
        votes[thread] += hs_event_is(a, row, HS_IS_STEP | HS_IS_OPTIMIZER) ? MARK_VOTES : 0;
        if (votes[thread] > votes[a->main_thread])
            a->main_thread = thread;
    }
    free(votes);
    return ok;
}

bool hs_tree_find_allocators(hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    const hs_allocations *allocations = &a->profile->allocations;
    hs_row *latest = hs_new_ids(a->profile->threads.len), next = 0;
    a->allocator = hs_new_ids(allocations->rows.len);
    bool ok = latest && a->allocator;
    for (hs_row row = 0; ok && row < allocations->rows.len; row++) {
        int64_t time_ns = allocations->time_ns[row];
        for (; next < events->rows.len && events->start_ns[next] <= time_ns; next++)
            if (!hs_event_is(a, next, HS_IS_HIDDEN))
                latest[events->thread[next]] = next;
        hs_row *around = &latest[allocations->thread[row]];
        while (*around != HS_NONE && hs_event_end(events, *around) < time_ns)
            *around = a->parent[*around];
        a->allocator[row] = *around;
    }
    free(latest);
    return ok;
}
