/* activities.c: walks the spans and the gaps between them, and cuts the stall events out of each. */
#include "analyze/costs/activities.h"

/* Where two overlap, the earlier in this table counts. HS_ACTIVITIES leaves the activity as it is. */
static const struct {
    hs_stall_kind kind;
    hs_activity activity;
} stalls[] = {
    {HS_STALL_COMPILE, HS_ACTIVITY_COMPILATION},
    {HS_STALL_CHECKPOINT, HS_ACTIVITY_CHECKPOINT},
    {HS_STALL_RESTART, HS_ACTIVITY_STARTUP},
    {HS_STALL_WAIT, HS_ACTIVITIES},
    {HS_STALL_EXPLICIT_GC, HS_ACTIVITIES},
    {HS_STALL_EMPTY_CACHE, HS_ACTIVITIES},
    {HS_STALL_GC, HS_ACTIVITIES},
};

typedef struct {
    const hs_profile *profile;
    const hs_steps *steps;
    bool (*visit)(void *context, const hs_activity_interval *interval);
    void *context;
    int64_t until_ns, end_ns; /* The time that has been visited, and the end of the life. */

    size_t cursors[HS_COUNT(stalls)]; /* The first interval of each kind that has not ended. */
    size_t next_event;                /* Likewise, among the stall events. */
    int64_t next_stall_ns;            /* No stall begins before this. */

    hs_activity_interval previous; /* Of the latest span. */
    bool has_trained; /* A script may look at a batch, or evaluate its model, long before it trains. */
} walker;

/* The events are sorted by their starts. */
static hs_interval with_events(hs_interval life, const int64_t *start_ns, const int64_t *dur_ns, hs_row len) {
    life.start_ns = len ? hs_min(life.start_ns, start_ns[0]) : life.start_ns;
    for (hs_row row = 0; row < len; row++)
        life.end_ns = hs_max(life.end_ns, start_ns[row] + dur_ns[row]);
    return life;
}

hs_interval hs_life_of(const hs_profile *p) {
    hs_interval life = {INT64_MAX, INT64_MIN};
    if (p->spans.len)
        life = (hs_interval){p->spans.at[0].start_ns,
                             hs_vec_last(&p->spans)->start_ns + hs_vec_last(&p->spans)->dur_ns};
    if (p->recorded) {
        life.start_ns = p->started_ns == HS_UNKNOWN ? life.start_ns : hs_min(life.start_ns, p->started_ns);
        life.end_ns = hs_max(life.end_ns, p->alive_ns);
    }
    if (!p->recorded) {
        life = with_events(life, p->events.start_ns, p->events.dur_ns, p->events.rows.len);
        life = with_events(life, p->gpu_events.start_ns, p->gpu_events.dur_ns, p->gpu_events.rows.len);
    }
    bool is_valid = life.start_ns < life.end_ns && life.end_ns - life.start_ns > 0;
    return is_valid ? life : (hs_interval){0};
}

/* Gives `interval` the site of its stall event, and ends it with that event, which the next may touch. */
static void find_stall_site(walker *w, hs_activity_interval *interval) {
    const hs_profile *p = w->profile;
    interval->site = HS_NONE;
    for (; w->next_event < p->stall_events.len; w->next_event++) {
        const hs_stall_event *event = &p->stall_events.at[w->next_event];
        if (event->start_ns + event->dur_ns <= w->until_ns)
            continue;
        if (event->kind == interval->part.stall) {
            interval->site = event->scope;
            interval->end_ns = hs_min(interval->end_ns, event->start_ns + event->dur_ns);
        }
        return;
    }
}

/* Shortens `interval` to where a stall begins or ends, and marks it if it lies in one. */
static void cut_at_stalls(walker *w, hs_activity_interval *interval) {
    w->next_stall_ns = INT64_MAX;
    for (size_t i = 0; i < HS_COUNT(stalls); i++) {
        const hs_intervals *all = &w->profile->stall_intervals[stalls[i].kind];
        while (w->cursors[i] < all->len && all->at[w->cursors[i]].end_ns <= w->until_ns)
            w->cursors[i]++;
        if (w->cursors[i] == all->len)
            continue;
        hs_interval stall = all->at[w->cursors[i]];
        w->next_stall_ns = hs_min(w->next_stall_ns, stall.start_ns);
        interval->end_ns =
            hs_min(interval->end_ns, stall.start_ns > w->until_ns ? stall.start_ns : stall.end_ns);
        if (stall.start_ns > w->until_ns)
            continue;
        interval->part.stall = (uint8_t)stalls[i].kind;
        find_stall_site(w, interval);
        interval->is_gap = false;
        if (stalls[i].activity != HS_ACTIVITIES) {
            interval->part.activity = (uint8_t)stalls[i].activity;
            interval->next_activity = stalls[i].activity;
        }
        return;
    }
}

/* Visits the time up to `end_ns` as `like`. */
static bool visit_until(walker *w, hs_activity_interval like, int64_t end_ns) {
    end_ns = hs_min(end_ns, w->end_ns);
    while (w->until_ns < end_ns) {
        hs_activity_interval interval = like;
        interval.start_ns = w->until_ns;
        interval.end_ns = end_ns;
        if (end_ns > w->next_stall_ns && like.part.activity != HS_ACTIVITY_HOTSTEP)
            cut_at_stalls(w, &interval);
        if (!w->visit(w->context, &interval))
            return false;
        w->until_ns = interval.end_ns;
    }
    return true;
}

static hs_activity_interval outside_steps(hs_activity activity) {
    return (hs_activity_interval){
        .part = {(uint8_t)activity, HS_PHASE_OTHER, HS_STALL_KINDS, HS_SERIES_COUNT},
        .next_activity = activity,
        .site = HS_NONE};
}

static hs_activity_interval describe_span(walker *w, size_t index) {
    const hs_span *span = &w->profile->spans.at[index];
    const hs_step *step = hs_step_of(w->steps, index);
    uint8_t roles = w->steps->roles[index];
    hs_activity activity = HS_ACTIVITY_OTHER;
    if (roles & HS_ROLE_ROLLOUT)
        activity = HS_ACTIVITY_ROLLOUT;
    else if (step)
        activity = step->series == HS_SERIES_MAIN ? HS_ACTIVITY_TRAINING : HS_ACTIVITY_EVALUATION;
    bool is_pass = span->kind != HS_SPAN_FETCH && span->kind != HS_SPAN_ZERO_GRAD;
    w->has_trained |= is_pass && (activity == HS_ACTIVITY_TRAINING || activity == HS_ACTIVITY_ROLLOUT);
    if (!w->has_trained && activity != HS_ACTIVITY_EVALUATION)
        return outside_steps(HS_ACTIVITY_STARTUP);
    hs_run_part part = {(uint8_t)activity, (uint8_t)hs_phase_in_role(span, roles), HS_STALL_KINDS,
                        step ? step->series : HS_SERIES_COUNT};
    return (hs_activity_interval){
        .part = part, .next_activity = activity, .site = span->scope, .is_timed = step && step->timed};
}

/* The gap before span `index`, which `next` describes. `had_trained` is from before that span. */
static hs_activity_interval describe_gap(const walker *w, size_t index, hs_activity_interval next,
                                         bool had_trained) {
    hs_activity before = w->previous.part.activity;
    if (!had_trained && (before != HS_ACTIVITY_EVALUATION || next.part.activity != HS_ACTIVITY_EVALUATION))
        return outside_steps(HS_ACTIVITY_STARTUP);
    hs_activity_interval gap = next;
    gap.is_gap = true;
    gap.part.phase =
        w->steps->of_span[index] == HS_NONE ? HS_PHASE_OTHER : w->steps->phase_before_span[index];
    if (before == next.part.activity || before == HS_ACTIVITY_OTHER)
        return gap;
    if (gap.part.phase == HS_PHASE_UNATTRIBUTED) {
        gap.part.activity = (uint8_t)before;
    } else if (gap.part.phase == HS_PHASE_OTHER && next.part.activity != HS_ACTIVITY_OTHER) {
        gap.part.activity = (uint8_t)before;
        gap.next_activity = before;
    }
    if (gap.part.phase == HS_PHASE_OTHER && before == HS_ACTIVITY_EVALUATION) {
        gap.part = w->previous.part;
        gap.part.phase = HS_PHASE_OTHER;
        gap.is_timed = w->previous.is_timed;
    }
    return gap;
}

static hs_activity_interval describe_end(const walker *w) {
    hs_activity_interval end = outside_steps(HS_ACTIVITY_OTHER);
    if (w->previous.part.activity == HS_ACTIVITY_EVALUATION ||
        w->previous.part.activity == HS_ACTIVITY_ROLLOUT)
        end.part.activity = w->previous.part.activity;
    bool never_began = !w->profile->spans.len && w->profile->recorded && !w->profile->is_block;
    return never_began ? outside_steps(HS_ACTIVITY_STARTUP) : end;
}

/* Visits the time up to `end_ns` as `gap`, but for the spans from `first` to `end`, which are hotstep's own.
 */
static bool visit_gap(walker *w, hs_activity_interval gap, size_t first, size_t end, int64_t end_ns) {
    for (size_t i = first; i < end; i++) {
        const hs_span *own = &w->profile->spans.at[i];
        if (!visit_until(w, gap, own->start_ns) ||
            !visit_until(w, outside_steps(HS_ACTIVITY_HOTSTEP), own->start_ns + own->dur_ns))
            return false;
    }
    return visit_until(w, gap, end_ns);
}

bool hs_activities_walk(const hs_analysis *a, hs_interval life,
                        bool (*visit)(void *context, const hs_activity_interval *interval), void *context) {
    const hs_profile *p = a->profile;
    walker w = {p,
                &a->steps,
                visit,
                context,
                life.start_ns,
                life.end_ns,
                .next_stall_ns = INT64_MIN,
                .previous = outside_steps(HS_ACTIVITY_OTHER),
                .has_trained = !p->recorded};
    size_t gap_first = 0;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind == HS_SPAN_OVERHEAD)
            continue;
        bool had_trained = w.has_trained;
        hs_activity_interval interval = describe_span(&w, i);
        if (!visit_gap(&w, describe_gap(&w, i, interval, had_trained), gap_first, i, span->start_ns) ||
            !visit_until(&w, interval, span->start_ns + span->dur_ns))
            return false;
        if (span->kind != HS_SPAN_ZERO_GRAD || w.previous.part.activity != HS_ACTIVITY_ROLLOUT)
            w.previous = interval;
        gap_first = i + 1;
    }
    return visit_gap(&w, describe_end(&w), gap_first, p->spans.len, life.end_ns);
}
