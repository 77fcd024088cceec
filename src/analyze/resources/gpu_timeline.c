#include "analyze/resources/gpu_timeline.h"

/* The length of a union of stretches that arrive in the order of their starts. */
typedef struct {
    int64_t total_ns, until_ns;
} cover;

static void cover_add(cover *c, int64_t start_ns, int64_t end_ns) {
    if (c->total_ns)
        start_ns = hs_max(start_ns, c->until_ns);
    if (end_ns > start_ns)
        *c = (cover){c->total_ns + end_ns - start_ns, end_ns};
}

typedef struct {
    bool seen;
    int64_t first_ns, until_ns;
    cover busy, compute, copies, communication, kernels;
    hs_intervals idle,
        queued; /* The second is the part of the first in which the next kernel was launched already. */
} timeline;

typedef struct {
    hs_analysis *a;
    timeline *timelines;
    hs_intervals host[HS_IDLE_CAUSES];
    hs_intervals unwatched; /* The time between a recording's windows. */
} meter;

static bool add_work(meter *m, hs_row row) {
    const hs_profile *p = m->a->profile;
    timeline *t = &m->timelines[p->work.device[row]];
    int64_t start_ns = p->work.start_ns[row], end_ns = start_ns + p->work.dur_ns[row];
    if (!t->seen)
        *t = (timeline){.seen = true, .first_ns = start_ns, .until_ns = start_ns};
    hs_row launch = m->a->launch[row];
    if (!hs_intervals_add(&t->idle, t->until_ns, start_ns) ||
        (launch != HS_NONE &&
         !hs_intervals_add(&t->queued, hs_max(t->until_ns, p->events.start_ns[launch]), start_ns)))
        return false;
    t->until_ns = hs_max(t->until_ns, end_ns);
    cover_add(&t->busy, start_ns, end_ns);
    if (p->work.kind[row] != HS_WORK_KERNEL) {
        cover_add(&t->copies, start_ns, end_ns);
        return true;
    }
    cover_add(&t->kernels, start_ns, end_ns);
    cover_add(m->a->traits[p->work.name[row]] & HS_IS_COLLECTIVE ? &t->communication : &t->compute, start_ns,
              end_ns);
    return true;
}

/* A stream runs its kernels one after another, give or take a little overlap at the ends. */
static bool count_covering_kernels(hs_profile *p) {
    enum { MANY = 16 };
    typedef struct {
        int64_t until_ns, covered;
    } stream;
    HS_VEC(stream) streams = {0};
    hs_map index = {0};
    bool ok = true;
    for (hs_row row = 0; ok && row < p->work.rows.len; row++) {
        if (p->work.kind[row] != HS_WORK_KERNEL)
            continue;
        stream *s = hs_map_item(&index, hs_key(p->work.device[row], p->work.stream[row]), &streams);
        if (!(ok = s))
            break;
        int64_t end_ns = p->work.start_ns[row] + p->work.dur_ns[row];
        if (end_ns >= s->until_ns)
            *s = (stream){end_ns, 0};
        else
            p->notices[HS_NOTICE_COVERING_KERNEL] += ++s->covered == MANY;
    }
    hs_vec_free(&streams);
    hs_map_free(&index);
    return ok;
}

static bool trace_fetches(meter *m) {
    const hs_profile *p = m->a->profile;
    const hs_intervals *by_hand = &m->a->steps.hand_fetches;
    hs_intervals *fetches = &m->host[HS_IDLE_DATA];
    bool ok = true;
    for (size_t i = 0, next = 0; ok && i <= p->spans.len; i++) {
        const hs_span *span = i < p->spans.len ? &p->spans.at[i] : NULL;
        for (; ok && next < by_hand->len && (!span || by_hand->at[next].start_ns < span->start_ns); next++)
            ok = hs_intervals_add(fetches, by_hand->at[next].start_ns, by_hand->at[next].end_ns);
        if (ok && span && span->kind == HS_SPAN_FETCH)
            ok = hs_intervals_add(fetches, span->start_ns, span->start_ns + span->dur_ns);
    }
    return ok;
}

/* A thread that only polls events, such as NCCL's watchdog, has no say in why a device idles. */
static bool trace_host(meter *m) {
    const hs_analysis *a = m->a;
    const hs_profile *p = a->profile;
    bool *launches = hs_new(bool, p->threads.len);
    bool ok = launches && trace_fetches(m);
    for (hs_row row = 0; ok && row < p->work.rows.len; row++)
        if (a->launch[row] != HS_NONE)
            launches[p->events.thread[a->launch[row]]] = true;
    for (hs_row row = 0; ok && row < p->events.rows.len; row++) {
        bool is_call = p->events.kind[row] == HS_EVENT_CALL;
        if ((is_call || a->outer_op[row] == row) &&
            (launches[p->events.thread[row]] || p->events.thread[row] == a->main_thread))
            ok = hs_intervals_add(
                &m->host[is_call && hs_event_is(a, row, HS_IS_SYNC) ? HS_IDLE_SYNC : HS_IDLE_LAUNCHING],
                p->events.start_ns[row], hs_event_end(&p->events, row));
    }
    for (size_t i = 1; ok && i < p->windows.len; i++)
        ok = hs_intervals_add(&m->unwatched, p->windows.at[i - 1].end_ns, p->windows.at[i].start_ns);
    free(launches);
    return ok;
}

/* Takes `cause` out of the idle time, and adds what that removed to `charged_ns`. */
static bool charge(hs_intervals *idle, const hs_intervals *cause, int64_t *charged_ns) {
    int64_t before_ns = hs_intervals_total(idle);
    bool ok = hs_intervals_remove(idle, cause);
    *charged_ns += before_ns - hs_intervals_total(idle);
    return ok;
}

/* From a lost launch to the end of its gap, the device may well have been busy. Counts those launches too. */
static bool find_missing(const meter *m, const timeline *t, hs_intervals *missing, int64_t *lost) {
    const hs_analysis *a = m->a;
    if (!m->host[HS_IDLE_LAUNCHING].len || a->profile->cut_off)
        return hs_intervals_add(missing, t->first_ns, t->until_ns);
    for (size_t i = 0, gap = 0; i < a->lost_launches.len; i++) {
        int64_t launch_ns = a->profile->events.start_ns[a->lost_launches.at[i]];
        while (gap < t->idle.len && t->idle.at[gap].end_ns <= launch_ns)
            gap++;
        if (gap == t->idle.len || launch_ns < t->first_ns)
            continue;
        ++*lost;
        if (!hs_intervals_add(missing, launch_ns, t->idle.at[gap].end_ns))
            return false;
    }
    return true;
}

static bool summarize(meter *m, int id) {
    const hs_profile *p = m->a->profile;
    timeline *t = &m->timelines[id];
    hs_str name = hs_map_get(&p->device_names, (uint64_t)id);
    hs_device device = {
        .id = id,
        .name = hs_name(p, name == HS_NONE ? 0 : name),
        .busy_ns = t->busy.total_ns,
        .compute_ns = t->compute.total_ns,
        .copy_ns = t->copies.total_ns,
        .communication_ns = t->communication.total_ns,
        .exposed_ns = t->kernels.total_ns - t->compute.total_ns,
        .fetch_ns = hs_intervals_overlap(&m->host[HS_IDLE_DATA], t->first_ns, t->until_ns),
    };
    hs_intervals missing = {0};
    int64_t lost = 0, *by = device.idle_by_ns;
    bool ok = hs_intervals_remove(&t->idle, &m->unwatched) && find_missing(m, t, &missing, &lost);
    device.idle_ns = hs_intervals_total(&t->idle);
    device.span_ns = device.busy_ns + device.idle_ns;
    ok = ok && charge(&t->idle, &missing, &by[HS_IDLE_MISSING]);
    for (int cause = HS_IDLE_DATA; ok && cause <= HS_IDLE_LAUNCHING; cause++)
        ok = charge(&t->idle, &m->host[cause], &by[cause]);
    ok = ok && charge(&t->idle, &t->queued, &by[HS_IDLE_LAUNCHING]);
    by[HS_IDLE_PYTHON] = hs_intervals_total(&t->idle);
    /* Kernels are not written in order of time, so a cut may take them from anywhere, with their launches. */
    if (lost * 10 > m->a->launches || p->cut_off)
        device.idle_ns = HS_UNKNOWN;
    hs_vec_free(&missing);
    return ok && hs_vec_push(&m->a->devices, device);
}

bool hs_devices_measure(hs_analysis *a) {
    const hs_work *work = &a->profile->work;
    if (!work->rows.len)
        return true;
    meter m = {.a = a, .timelines = hs_new(timeline, HS_MAX_DEVICES)};
    bool ok = m.timelines && count_covering_kernels(a->profile) && trace_host(&m);
    for (hs_row row = 0; ok && row < work->rows.len; row++)
        ok = work->kind[row] == HS_WORK_ANNOTATION || add_work(&m, row);
    for (int id = 0; m.timelines && id < HS_MAX_DEVICES; id++) {
        ok = ok && (!m.timelines[id].seen || summarize(&m, id));
        hs_vec_free(&m.timelines[id].idle);
        hs_vec_free(&m.timelines[id].queued);
    }
    for (int cause = 0; cause < HS_IDLE_CAUSES; cause++)
        hs_vec_free(&m.host[cause]);
    hs_vec_free(&m.unwatched);
    free(m.timelines);
    return ok;
}
