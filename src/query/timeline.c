#include "query/timeline.h"

#include "analyze/attribution.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_LANES = 8 };

typedef struct {
    hs_tracks *tracks;
    const hs_analysis *a;
    const hs_profile *p;
    hs_interval range;
    bool failed;
} walker;

typedef struct {
    hs_track_kind kind;
    int device;
    uint32_t id; /* Of the thread or the stream. */
} place;

static void name_track(const walker *w, hs_track *track, place at, int lane) {
    static const char *const titles[] = {"Steps", "Phases", "Your code", "Python", "", "Ranges", "Stream"};
    char subject[32] = "";
    if (at.kind >= HS_TRACK_DEVICE_NOTES)
        snprintf(subject, sizeof subject, at.kind == HS_TRACK_STREAM ? " %u" : ", stream %u", at.id);
    else if (at.kind >= HS_TRACK_FRAMES && at.id == w->a->main_thread)
        snprintf(subject, sizeof subject, at.kind == HS_TRACK_THREAD ? "Main thread" : ", main thread");
    else if (at.kind >= HS_TRACK_FRAMES)
        snprintf(subject, sizeof subject,
                 at.kind == HS_TRACK_THREAD ? "Thread %" PRId64 : ", thread %" PRId64,
                 w->p->threads.at[at.id].tid);
    snprintf(track->name, sizeof track->name, lane ? "%s%s (%d)" : "%s%s", titles[at.kind], subject,
             lane + 1);
    track->kind = at.kind;
    track->device = at.device;
}

static bool touches(const walker *w, int64_t start_ns, int64_t end_ns) {
    return start_ns < w->range.end_ns && (end_ns > w->range.start_ns || start_ns == w->range.start_ns);
}

/* Times in whole microseconds let a bar stick out of its holder by one. */
static void lay(walker *w, place at, hs_bar bar) {
    hs_tracks *all = w->tracks;
    bool may_nest = at.kind > HS_TRACK_PHASES && at.kind != HS_TRACK_STREAM;
    for (int lane = 0; touches(w, bar.start_ns, bar.end_ns); lane++) {
        uint32_t which = (uint32_t)((at.device + 1) * MOST_LANES + lane) << 4 | at.kind;
        hs_track *track = hs_map_item(&all->index, hs_key(which, at.id), &all->list);
        if ((w->failed |= !track))
            return;
        if (!*track->name)
            name_track(w, track, at, lane);
        while (track->open_until_ns.len && *hs_vec_last(&track->open_until_ns) <= bar.start_ns)
            track->open_until_ns.len--;
        if ((bar.depth = (uint32_t)track->open_until_ns.len)) {
            int64_t room_ns = *hs_vec_last(&track->open_until_ns);
            if (lane + 1 < MOST_LANES && !(may_nest && bar.end_ns <= room_ns + HS_US))
                continue;
            bar.end_ns = hs_min(bar.end_ns, room_ns);
        }
        bar.track = (uint32_t)(track - all->list.at);
        w->failed |= !hs_vec_push(&track->open_until_ns, bar.end_ns);
        all->see(all->context, track, &bar);
        return;
    }
}

static void lay_step(walker *w, const hs_step *step, int64_t number, int64_t start_ns, int64_t end_ns) {
    if (!step->whole || !touches(w, start_ns, end_ns))
        return;
    char name[48];
    snprintf(name, sizeof name, "%sstep %" PRId64, step->series == HS_SERIES_MAIN ? "" : "evaluation ",
             number);
    lay(w, (place){HS_TRACK_STEPS, HS_HOST}, (hs_bar){start_ns, end_ns, {HS_FRAME_GROUP, name}});
}

/* A step may begin with the fetch that ends an epoch, and go on after the other series. It then has two bars.
 */
static void walk_steps(walker *w) {
    const hs_steps *steps = &w->a->steps;
    int64_t numbers[HS_SERIES_COUNT] = {0}, start_ns = 0, end_ns = INT64_MIN;
    const hs_step *open = NULL;
    for (size_t i = 0, counted = 0; i < w->p->spans.len; i++) {
        const hs_step *step = hs_step_of(steps, i);
        if (step && step != open) {
            if (open)
                lay_step(w, open, numbers[open->series], start_ns, end_ns);
            for (; counted <= steps->of_span[i]; counted++)
                numbers[steps->list.at[counted].series] += steps->list.at[counted].whole;
            open = step;
            start_ns = hs_max(end_ns, step->start_ns);
        }
        end_ns = step ? hs_max(start_ns, w->p->spans.at[i].start_ns + w->p->spans.at[i].dur_ns) : end_ns;
    }
    if (open)
        lay_step(w, open, numbers[open->series], start_ns, end_ns);
}

static void lay_phase(walker *w, hs_phase phase, int64_t start_ns, int64_t end_ns) {
    if (phase != HS_PHASE_OTHER && end_ns > start_ns)
        lay(w, (place){HS_TRACK_PHASES, HS_HOST},
            (hs_bar){start_ns, end_ns, {HS_FRAME_PHASE, hs_phase_labels[phase]}, phase});
}

/* A lead is drawn whole as the fetch, if any of it was found to be one. */
static hs_phase drawn_as(const hs_step *step, hs_phase phase) {
    if (phase != HS_LEAD)
        return phase;
    return !step->fed && step->phase_ns[HS_PHASE_FETCH] ? HS_PHASE_FETCH : HS_PHASE_OTHER;
}

static void walk_phases(walker *w) {
    int64_t until_ns = INT64_MIN;
    for (size_t i = 0; i < w->p->spans.len; i++) {
        const hs_span *span = &w->p->spans.at[i];
        const hs_step *step = hs_step_of(&w->a->steps, i);
        if (step)
            lay_phase(w, drawn_as(step, w->a->steps.before_span[i]), hs_max(until_ns, step->start_ns),
                      span->start_ns);
        until_ns = span->start_ns + span->dur_ns;
        lay_phase(w, hs_phase_of(span), span->start_ns, until_ns);
    }
}

typedef struct {
    int64_t start_ns, end_ns;
    hs_scope_id scope;
    uint32_t outer;
} visit;

/* A scope is entered when a segment lies in it, and the one before did not. */
static void walk_source(walker *w) {
    const hs_profile *p = w->p;
    HS_VEC(visit) visits = {0};
    uint32_t open = HS_NONE;
    for (size_t i = (size_t)hs_max(1, (int64_t)hs_segment_at(p, w->range.start_ns));
         i < p->segments.len && p->segments.at[i - 1].end_ns < w->range.end_ns && !w->failed; i++) {
        hs_segment segment = p->segments.at[i];
        hs_scope_id entered[HS_DEEPEST_STACK], scope = segment.scope;
        size_t len = 0;
        while (open != HS_NONE && !hs_scope_within(p, scope, visits.at[open].scope))
            open = visits.at[open].outer;
        for (; scope != HS_NONE && (open == HS_NONE || scope != visits.at[open].scope) &&
               len < HS_DEEPEST_STACK;
             scope = p->scopes.at[scope].parent)
            entered[len++] = scope;
        if ((w->failed |= !hs_vec_reserve(&visits, visits.len + len + 1)))
            break;
        while (len--) {
            visits.at[visits.len] = (visit){p->segments.at[i - 1].end_ns, 0, entered[len], open};
            open = (uint32_t)visits.len++;
        }
        if (open != HS_NONE)
            visits.at[open].end_ns = segment.end_ns;
    }
    for (size_t i = visits.len; i-- > 0;)
        if (visits.at[i].outer != HS_NONE)
            visits.at[visits.at[i].outer].end_ns =
                hs_max(visits.at[visits.at[i].outer].end_ns, visits.at[i].end_ns);
    for (const visit *v = visits.at; v != hs_vec_end(&visits); v++)
        if (p->scopes.at[v->scope].kind != HS_SCOPE_ACTIVITY)
            lay(w, (place){HS_TRACK_SOURCE, HS_HOST},
                (hs_bar){v->start_ns, v->end_ns, hs_frame_of_scope(p, v->scope)});
    hs_vec_free(&visits);
}

static void walk_events(walker *w) {
    const hs_events *events = &w->p->events;
    for (hs_row row = 0; row < events->rows.len && events->start_ns[row] < w->range.end_ns; row++) {
        bool is_frame = events->kind[row] == HS_EVENT_FRAME;
        if (!hs_event_is(w->a, row, HS_IS_HIDDEN) && (!is_frame || w->tracks->with_frames))
            lay(w, (place){is_frame ? HS_TRACK_FRAMES : HS_TRACK_THREAD, HS_HOST, events->thread[row]},
                (hs_bar){events->start_ns[row], hs_event_end(events, row), hs_frame_of_event(w->a, row),
                         row});
    }
}

static void walk_work(walker *w) {
    const hs_work *work = &w->p->work;
    for (hs_row row = 0; row < work->rows.len && work->start_ns[row] < w->range.end_ns; row++) {
        bool is_note = work->kind[row] == HS_WORK_ANNOTATION;
        lay(w,
            (place){is_note ? HS_TRACK_DEVICE_NOTES : HS_TRACK_STREAM, work->device[row], work->stream[row]},
            (hs_bar){work->start_ns[row],
                     work->start_ns[row] + work->dur_ns[row],
                     {is_note ? HS_FRAME_ANNOTATION : HS_FRAME_KERNEL, hs_name(w->p, work->name[row])},
                     row});
    }
}

bool hs_tracks_walk(hs_tracks *tracks, const hs_analysis *a, hs_interval range) {
    walker w = {tracks, a, a->profile, range};
    for (size_t i = 0; i < tracks->list.len; i++)
        tracks->list.at[i].open_until_ns.len = 0;
    walk_steps(&w);
    walk_phases(&w);
    if (w.p->recorded || !tracks->with_frames)
        walk_source(&w);
    walk_events(&w);
    walk_work(&w);
    return !w.failed;
}

void hs_tracks_free(hs_tracks *tracks) {
    for (size_t i = 0; i < tracks->list.len; i++)
        hs_vec_free(&tracks->list.at[i].open_until_ns);
    hs_vec_free(&tracks->list);
    hs_map_free(&tracks->index);
}

static void cover(hs_interval *all, int64_t start_ns, int64_t end_ns) {
    *all = (hs_interval){hs_min(all->start_ns, start_ns), hs_max(all->end_ns, end_ns)};
}

hs_interval hs_profile_extent(const hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_interval all = {INT64_MAX, INT64_MIN};
    for (hs_row row = 0; row < p->events.rows.len; row++)
        cover(&all, p->events.start_ns[row], hs_event_end(&p->events, row));
    for (hs_row row = 0; row < p->work.rows.len; row++)
        cover(&all, p->work.start_ns[row], p->work.start_ns[row] + p->work.dur_ns[row]);
    for (size_t i = 0; i < p->windows.len; i++)
        cover(&all, p->windows.at[i].start_ns, p->windows.at[i].end_ns);
    for (size_t i = 0; i < a->steps.list.len; i++)
        cover(&all, a->steps.list.at[i].start_ns, a->steps.list.at[i].end_ns);
    return all.start_ns <= all.end_ns ? all : (hs_interval){0};
}
