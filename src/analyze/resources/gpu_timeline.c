/* gpu_timeline.c: one sweep over the GPU events finds each GPU's idle intervals. The host's activities are
 * then subtracted from those, in order of priority, and each is charged with the time that it removed. */
#include "analyze/resources/gpu_timeline.h"

#include "analyze/call_tree.h"

/* The length of a union of intervals that arrive in the order of their starts. */
typedef struct {
    int64_t total_ns;
    int64_t until_ns; /* The latest end so far. */
} interval_union;

static void union_add(interval_union *u, int64_t start_ns, int64_t end_ns) {
    if (u->total_ns)
        start_ns = hs_max(start_ns, u->until_ns);
    if (end_ns > start_ns) {
        u->total_ns += end_ns - start_ns;
        u->until_ns = end_ns;
    }
}

/* One GPU, as far as the sweep has come. */
typedef struct {
    bool seen;
    int64_t first_ns, until_ns;
    hs_row last; /* The GPU event that ends at `until_ns`. */
    interval_union busy, compute, copies, communication, kernels;
    hs_intervals idle;
    hs_intervals queued; /* The parts of `idle` in which the next GPU event had been launched already. */
    hs_intervals within_launch; /* The parts of `idle` between two GPU events of one launch. */
} timeline;

typedef struct {
    hs_analysis *a;
    timeline *timelines;               /* By device id. */
    hs_intervals host[HS_IDLE_CAUSES]; /* When the host fetched data, synchronized, and launched. */
    hs_intervals between_windows;      /* A recording has no GPU events there. */
} gpu_sweep;

static bool add_gpu_event(gpu_sweep *s, hs_row row) {
    const hs_profile *p = s->a->profile;
    assert(p->gpu_events.device[row] < HS_MAX_DEVICES);
    timeline *t = &s->timelines[p->gpu_events.device[row]];
    int64_t start_ns = p->gpu_events.start_ns[row];
    int64_t end_ns = start_ns + p->gpu_events.dur_ns[row];
    if (!t->seen)
        *t = (timeline){.seen = true, .first_ns = start_ns, .until_ns = start_ns, .last = row};
    if (!hs_intervals_add(&t->idle, t->until_ns, start_ns))
        return false;
    if (hs_gpu_events_share_launch(s->a, t->last, row) &&
        !hs_intervals_add(&t->within_launch, t->until_ns, start_ns))
        return false;
    hs_row launch = s->a->launch[row];
    if (launch != HS_NONE) {
        int64_t queued_from_ns = hs_max(t->until_ns, p->events.start_ns[launch]);
        if (!hs_intervals_add(&t->queued, queued_from_ns, start_ns))
            return false;
    }
    if (end_ns >= t->until_ns) {
        t->until_ns = end_ns;
        t->last = row;
    }
    union_add(&t->busy, start_ns, end_ns);
    if (p->gpu_events.kind[row] != HS_GPU_EVENT_KERNEL) {
        union_add(&t->copies, start_ns, end_ns);
        return true;
    }
    union_add(&t->kernels, start_ns, end_ns);
    if (s->a->op_classes[p->gpu_events.name[row]] & HS_IS_COLLECTIVE)
        union_add(&t->communication, start_ns, end_ns);
    else
        union_add(&t->compute, start_ns, end_ns);
    return true;
}

/* A stream runs its kernels one after another, with at most a little overlap at the ends. So a kernel that
 * covers many later kernels of its stream has a wrong duration. Counts such kernels in
 * the import statistics. */
static bool count_covering_kernels(hs_profile *p) {
    enum { MIN_COVERED_KERNELS = 16 };
    typedef struct {
        int64_t until_ns; /* The end of the kernel that ends last. */
        int64_t covered;  /* How many later kernels end before that. */
    } stream_state;
    HS_VEC(stream_state) streams = {0};
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; row < p->gpu_events.rows.len; row++) {
        if (p->gpu_events.kind[row] != HS_GPU_EVENT_KERNEL)
            continue;
        stream_state *stream =
            hs_map_item(&index, hs_key(p->gpu_events.device[row], p->gpu_events.stream[row]), &streams);
        if (!stream) {
            ok = false;
            break;
        }
        int64_t end_ns = p->gpu_events.start_ns[row] + p->gpu_events.dur_ns[row];
        if (end_ns >= stream->until_ns) {
            *stream = (stream_state){.until_ns = end_ns};
            continue;
        }
        stream->covered++;
        if (stream->covered == MIN_COVERED_KERNELS)
            p->import_stats[HS_STAT_COVERING_KERNEL]++;
    }
    hs_vec_free(&streams);
    hs_map_free(&index);
    return ok;
}

/* Merges the DataLoader's fetch spans with the times at which the user's own code made a batch. Both lists
 * are in order of time. */
static bool find_fetches(gpu_sweep *s) {
    const hs_profile *p = s->a->profile;
    const hs_intervals *manual = &s->a->steps.manual_fetches;
    hs_intervals *fetches = &s->host[HS_IDLE_DATA];
    size_t next = 0;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        for (; next < manual->len && manual->at[next].start_ns < span->start_ns; next++)
            if (!hs_intervals_add(fetches, manual->at[next].start_ns, manual->at[next].end_ns))
                return false;
        if (span->kind == HS_SPAN_FETCH &&
            !hs_intervals_add(fetches, span->start_ns, span->start_ns + span->dur_ns))
            return false;
    }
    for (; next < manual->len; next++)
        if (!hs_intervals_add(fetches, manual->at[next].start_ns, manual->at[next].end_ns))
            return false;
    return true;
}

/* Finds when the host synchronized, and when it ran other runtime calls or operators. Only the main thread
 * and threads that launch GPU work count: one that just polls events, such as NCCL's watchdog, is not why a
 * GPU idles. */
static bool find_host_activity(gpu_sweep *s) {
    const hs_analysis *a = s->a;
    const hs_profile *p = a->profile;
    bool *thread_launches = hs_new(bool, p->threads.len);
    if (!thread_launches)
        return false;
    for (hs_row row = 0; row < p->gpu_events.rows.len; row++)
        if (a->launch[row] != HS_NONE)
            thread_launches[p->events.thread[a->launch[row]]] = true;
    bool ok = true;
    for (hs_row row = 0; ok && row < p->events.rows.len; row++) {
        bool is_call = p->events.kind[row] == HS_EVENT_CALL;
        if (!is_call && a->outer_op[row] != row)
            continue;
        uint16_t thread = p->events.thread[row];
        if (!thread_launches[thread] && thread != a->main_thread)
            continue;
        hs_idle_cause cause = is_call && hs_event_is(a, row, HS_IS_SYNC) ? HS_IDLE_SYNC : HS_IDLE_LAUNCHING;
        ok = hs_intervals_add(&s->host[cause], p->events.start_ns[row], hs_event_end(&p->events, row));
    }
    free(thread_launches);
    return ok;
}

static bool find_time_between_windows(gpu_sweep *s) {
    const hs_profile *p = s->a->profile;
    for (size_t i = 1; i < p->windows.len; i++)
        if (!hs_intervals_add(&s->between_windows, p->windows.at[i - 1].end_ns, p->windows.at[i].start_ns))
            return false;
    return true;
}

/* Removes `cause` from `idle`, and adds the time that this removed to `*charged_ns`. */
static bool charge_idle_time(hs_intervals *idle, const hs_intervals *cause, int64_t *charged_ns) {
    int64_t before_ns = hs_intervals_total(idle);
    bool ok = hs_intervals_remove(idle, cause);
    *charged_ns += before_ns - hs_intervals_total(idle);
    return ok;
}

/* Finds the time in which the GPU may have been busy although the trace shows nothing: from each lost launch
 * to the end of the next idle interval. Adds the number of those launches to `*lost`. */
static bool find_missing_time(const gpu_sweep *s, const timeline *t, hs_intervals *missing, int64_t *lost) {
    const hs_analysis *a = s->a;
    if (!s->host[HS_IDLE_LAUNCHING].len || a->profile->cut_off)
        return hs_intervals_add(missing, t->first_ns, t->until_ns);
    for (size_t i = 0, gap = 0; i < a->lost_launches.len; i++) {
        int64_t launch_ns = a->profile->events.start_ns[a->lost_launches.at[i]];
        while (gap < t->idle.len && t->idle.at[gap].end_ns <= launch_ns)
            gap++;
        if (gap == t->idle.len || launch_ns < t->first_ns)
            continue;
        *lost += 1;
        if (!hs_intervals_add(missing, launch_ns, t->idle.at[gap].end_ns))
            return false;
    }
    return true;
}

/* Divides the idle time among the causes. This uses up `t->idle`. */
static bool charge_causes(const gpu_sweep *s, timeline *t, const hs_intervals *missing,
                          int64_t *by_cause_ns) {
    bool ok = charge_idle_time(&t->idle, missing, &by_cause_ns[HS_IDLE_MISSING]);
    ok = ok && charge_idle_time(&t->idle, &t->within_launch, &by_cause_ns[HS_IDLE_IN_GRAPH]);
    for (int cause = HS_IDLE_DATA; ok && cause <= HS_IDLE_LAUNCHING; cause++)
        ok = charge_idle_time(&t->idle, &s->host[cause], &by_cause_ns[cause]);
    ok = ok && charge_idle_time(&t->idle, &t->queued, &by_cause_ns[HS_IDLE_LAUNCHING]);
    by_cause_ns[HS_IDLE_PYTHON] = hs_intervals_total(&t->idle);
    return ok;
}

static bool summarize_gpu(gpu_sweep *s, int id) {
    const hs_profile *p = s->a->profile;
    timeline *t = &s->timelines[id];
    hs_str name = hs_map_get(&p->device_names, (uint64_t)id);
    hs_device device = {
        .id = id,
        .name = hs_name(p, name == HS_NONE ? 0 : name),
        .busy_ns = t->busy.total_ns,
        .compute_ns = t->compute.total_ns,
        .copy_ns = t->copies.total_ns,
        .communication_ns = t->communication.total_ns,
        .exposed_ns = t->kernels.total_ns - t->compute.total_ns,
        .fetch_ns = hs_intervals_overlap(&s->host[HS_IDLE_DATA], t->first_ns, t->until_ns),
    };
    hs_intervals missing = {0};
    int64_t lost = 0;
    bool ok = hs_intervals_remove(&t->idle, &s->between_windows) && find_missing_time(s, t, &missing, &lost);
    device.idle_ns = hs_intervals_total(&t->idle);
    device.span_ns = device.busy_ns + device.idle_ns;
    ok = ok && charge_causes(s, t, &missing, device.idle_by_ns);
    /* Kernels are not written in order of time, so a trace that is cut off may lack kernels, and their
     * launches, from any part of the run. */
    if (lost * 10 > s->a->launches || p->cut_off)
        device.idle_ns = HS_UNKNOWN;
    hs_vec_free(&missing);
    return ok && hs_vec_push(&s->a->devices, device);
}

bool hs_gpu_timeline_measure(hs_analysis *a) {
    assert(a->stage >= HS_STAGE_SCOPES && !a->devices.len);
    const hs_gpu_events *gpu = &a->profile->gpu_events;
    if (!gpu->rows.len)
        return true;
    gpu_sweep s = {.a = a, .timelines = hs_new(timeline, HS_MAX_DEVICES)};
    if (!s.timelines)
        return false;
    bool ok = count_covering_kernels(a->profile) && find_fetches(&s) && find_host_activity(&s) &&
              find_time_between_windows(&s);
    /* Between windows no idle time is known, so a fetch there would seem hidden behind kernels. */
    ok = ok && hs_intervals_remove(&s.host[HS_IDLE_DATA], &s.between_windows);
    for (hs_row row = 0; ok && row < gpu->rows.len; row++)
        if (gpu->kind[row] != HS_GPU_EVENT_ANNOTATION)
            ok = add_gpu_event(&s, row);
    for (int id = 0; id < HS_MAX_DEVICES; id++) {
        if (ok && s.timelines[id].seen)
            ok = summarize_gpu(&s, id);
        hs_vec_free(&s.timelines[id].idle);
        hs_vec_free(&s.timelines[id].queued);
        hs_vec_free(&s.timelines[id].within_launch);
    }
    for (int cause = 0; cause < HS_IDLE_CAUSES; cause++)
        hs_vec_free(&s.host[cause]);
    hs_vec_free(&s.between_windows);
    free(s.timelines);
    return ok;
}
