/* timeline.c: one walk for each kind of track, and the assignment of bars to lanes. */
#include "query/timeline.h"

#include "analyze/attribution.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_LANES = 8 };

typedef struct {
    hs_timeline *timeline;
    const hs_analysis *a;
    const hs_profile *p;
    hs_interval range;
    bool failed; /* Out of memory. */
} walker;

/* Identifies a track, apart from its lane. */
typedef struct {
    hs_track_kind kind;
    int device;
    uint32_t id; /* The thread's index, or the stream's number. */
} track_key;

static void format_track_title(const walker *w, track_key key, char *title, size_t size) {
    bool is_main = key.id == w->a->main_thread;
    switch (key.kind) {
    case HS_TRACK_STEPS: snprintf(title, size, "Steps"); break;
    case HS_TRACK_PHASES: snprintf(title, size, "Phases"); break;
    case HS_TRACK_SOURCE: snprintf(title, size, "Your code"); break;
    case HS_TRACK_FRAMES:
        if (is_main)
            snprintf(title, size, "Python, main thread");
        else
            snprintf(title, size, "Python, thread %" PRId64, w->p->threads.at[key.id].tid);
        break;
    case HS_TRACK_THREAD:
        if (is_main)
            snprintf(title, size, "Main thread");
        else
            snprintf(title, size, "Thread %" PRId64, w->p->threads.at[key.id].tid);
        break;
    case HS_TRACK_DEVICE_ANNOTATIONS: snprintf(title, size, "Ranges, stream %u", key.id); break;
    case HS_TRACK_STREAM: snprintf(title, size, "Stream %u", key.id); break;
    }
}

static void init_track(const walker *w, hs_track *track, track_key key, int lane) {
    char title[40] = "";
    format_track_title(w, key, title, sizeof title);
    if (lane)
        snprintf(track->name, sizeof track->name, "%s (%d)", title, lane + 1);
    else
        snprintf(track->name, sizeof track->name, "%s", title);
    track->kind = key.kind;
    track->device = key.device;
}

/* The track for a lane, which is added if it is new. NULL if the walk has run out of memory. */
static hs_track *find_track(walker *w, track_key key, int lane) {
    enum { KIND_BITS = 4 };
    _Static_assert(HS_TRACK_STREAM < 1 << KIND_BITS, "a track's kind must fit in its key");
    uint32_t device_and_lane = (uint32_t)((key.device - HS_HOST) * MAX_LANES + lane);
    uint64_t map_key = hs_key(device_and_lane << KIND_BITS | key.kind, key.id);
    hs_track *track = hs_map_item(&w->timeline->index, map_key, &w->timeline->tracks);
    if (!track)
        w->failed = true;
    if (w->failed)
        return NULL;
    if (!track->name[0])
        init_track(w, track, key, lane);
    return track;
}

/* A bar with no length counts if it lies at the start of the range. */
static bool overlaps_range(const walker *w, int64_t start_ns, int64_t end_ns) {
    return start_ns < w->range.end_ns && (end_ns > w->range.start_ns || start_ns == w->range.start_ns);
}

/* Puts a bar in the first lane where it fits, and passes it to the callback. The last lane takes any bar, and
 * cuts it to fit. */
static void add_bar(walker *w, track_key key, hs_bar bar) {
    if (!overlaps_range(w, bar.start_ns, bar.end_ns))
        return;
    bool may_nest = key.kind > HS_TRACK_PHASES && key.kind != HS_TRACK_STREAM;
    for (int lane = 0; lane < MAX_LANES; lane++) {
        hs_track *track = find_track(w, key, lane);
        if (!track)
            return;
        while (track->open_until_ns.len && *hs_vec_last(&track->open_until_ns) <= bar.start_ns)
            track->open_until_ns.len--;
        bar.depth = (uint32_t)track->open_until_ns.len;
        if (bar.depth) {
            /* In a trace with whole microseconds, a bar can end up to 1 us after the bar around it. */
            int64_t outer_end_ns = *hs_vec_last(&track->open_until_ns);
            bool fits = may_nest && bar.end_ns <= outer_end_ns + HS_US;
            if (!fits && lane + 1 < MAX_LANES)
                continue;
            bar.end_ns = hs_min(bar.end_ns, outer_end_ns);
        }
        bar.track = (uint32_t)(track - w->timeline->tracks.at);
        if (!hs_vec_push(&track->open_until_ns, bar.end_ns))
            w->failed = true;
        w->timeline->on_bar(w->timeline->context, track, &bar);
        return;
    }
}

static void add_step_bar(walker *w, const hs_step *step, int64_t number, int64_t start_ns, int64_t end_ns) {
    assert(step->whole);
    if (!overlaps_range(w, start_ns, end_ns))
        return;
    char name[48];
    snprintf(name, sizeof name, "%sstep %" PRId64, step->series == HS_SERIES_MAIN ? "" : "evaluation ",
             number);
    add_bar(w, (track_key){HS_TRACK_STEPS, HS_HOST}, (hs_bar){start_ns, end_ns, {HS_FRAME_GROUP, name}});
}

/* Makes one bar for each run of spans in the same step. A step can have two bars: it may begin with the fetch
 * that ends an epoch, and go on after the steps of the other series. */
static void walk_steps(walker *w) {
    const hs_steps *steps = &w->a->steps;
    int64_t numbers[HS_SERIES_COUNT] = {0}; /* The complete steps of each series among the first `counted`. */
    size_t counted = 0;
    const hs_step *open = NULL;
    int64_t start_ns = 0, end_ns = INT64_MIN; /* Of the bar of `open`. */
    for (size_t i = 0; i < w->p->spans.len; i++) {
        const hs_step *step = hs_step_of(steps, i);
        if (!step)
            continue;
        if (step != open) {
            if (open)
                add_step_bar(w, open, numbers[open->series], start_ns, end_ns);
            for (; counted <= steps->of_span[i]; counted++)
                if (steps->list.at[counted].whole)
                    numbers[steps->list.at[counted].series]++;
            open = step;
            start_ns = hs_max(end_ns, step->start_ns);
        }
        end_ns = hs_max(start_ns, w->p->spans.at[i].start_ns + w->p->spans.at[i].dur_ns);
    }
    if (open)
        add_step_bar(w, open, numbers[open->series], start_ns, end_ns);
}

static void add_phase_bar(walker *w, hs_phase phase, int64_t start_ns, int64_t end_ns) {
    assert(phase < HS_PHASES);
    if (phase != HS_PHASE_OTHER && end_ns > start_ns)
        add_bar(w, (track_key){HS_TRACK_PHASES, HS_HOST},
                (hs_bar){start_ns, end_ns, {HS_FRAME_PHASE, hs_phase_labels[phase]}, phase});
}

/* The phase to draw for the gap before a span. Only the proportions within an unattributed gap are known, so
 * it is drawn whole as a fetch if the step made its own batch. */
static hs_phase phase_of_gap(const hs_steps *steps, const hs_step *step, size_t span) {
    hs_phase phase = steps->phase_before_span[span];
    if (phase != HS_PHASE_UNATTRIBUTED)
        return phase;
    return !step->has_fetch && step->phase_ns[HS_PHASE_FETCH] ? HS_PHASE_FETCH : HS_PHASE_OTHER;
}

static void walk_phases(walker *w) {
    const hs_steps *steps = &w->a->steps;
    int64_t previous_end_ns = INT64_MIN;
    for (size_t i = 0; i < w->p->spans.len; i++) {
        const hs_span *span = &w->p->spans.at[i];
        const hs_step *step = hs_step_of(steps, i);
        if (step)
            add_phase_bar(w, phase_of_gap(steps, step, i), hs_max(previous_end_ns, step->start_ns),
                          span->start_ns);
        previous_end_ns = span->start_ns + span->dur_ns;
        add_phase_bar(w, hs_phase_of(span), span->start_ns, previous_end_ns);
    }
}

/* A run of consecutive segments that lie in one scope or its descendants. */
typedef struct {
    int64_t start_ns, end_ns;
    hs_scope_id scope;
    uint32_t outer; /* The index of the visit to the parent scope, or HS_NONE. */
} scope_visit;

typedef HS_VEC(scope_visit) scope_visits;

/* Ends the visits that segment `index` lies outside, and begins one for each scope that it enters. `*open` is
 * the innermost visit that has not ended, or HS_NONE. False if out of memory. */
static bool visit_segment(const hs_profile *p, size_t index, scope_visits *visits, uint32_t *open) {
    assert(index > 0);
    hs_segment segment = p->segments.at[index];
    while (*open != HS_NONE && !hs_scope_within(p, segment.scope, visits->at[*open].scope))
        *open = visits->at[*open].outer;

    hs_scope_id entered[HS_MAX_STACK_DEPTH]; /* The innermost first. */
    size_t len = 0;
    hs_scope_id open_scope = *open == HS_NONE ? HS_NONE : visits->at[*open].scope;
    for (hs_scope_id scope = segment.scope; scope != open_scope && len < HS_MAX_STACK_DEPTH;
         scope = p->scopes.at[scope].parent)
        entered[len++] = scope;
    for (size_t i = len; i-- > 0;) {
        scope_visit visit = {
            .start_ns = p->segments.at[index - 1].end_ns, .scope = entered[i], .outer = *open};
        if (!hs_vec_push(visits, visit))
            return false;
        *open = (uint32_t)visits->len - 1;
    }
    if (*open != HS_NONE)
        visits->at[*open].end_ns = segment.end_ns;
    return true;
}

static void walk_source(walker *w) {
    const hs_profile *p = w->p;
    scope_visits visits = {0};
    uint32_t open = HS_NONE;
    /* Segment 0 has no start. */
    size_t first = (size_t)hs_max(1, (int64_t)hs_segment_at(p, w->range.start_ns));
    for (size_t i = first;
         i < p->segments.len && p->segments.at[i - 1].end_ns < w->range.end_ns && !w->failed; i++)
        w->failed = !visit_segment(p, i, &visits, &open);
    /* A segment extends only the innermost visit, so pass the ends outwards. */
    for (size_t i = visits.len; i-- > 0;) {
        if (visits.at[i].outer == HS_NONE)
            continue;
        scope_visit *outer = &visits.at[visits.at[i].outer];
        outer->end_ns = hs_max(outer->end_ns, visits.at[i].end_ns);
    }
    for (const scope_visit *visit = visits.at; visit != hs_vec_end(&visits); visit++)
        if (p->scopes.at[visit->scope].kind != HS_SCOPE_SPAN)
            add_bar(w, (track_key){HS_TRACK_SOURCE, HS_HOST},
                    (hs_bar){visit->start_ns, visit->end_ns, hs_frame_of_scope(p, visit->scope)});
    hs_vec_free(&visits);
}

static void walk_host_events(walker *w) {
    const hs_events *events = &w->p->events;
    for (hs_row row = 0; row < events->rows.len && events->start_ns[row] < w->range.end_ns; row++) {
        bool is_frame = events->kind[row] == HS_EVENT_FRAME;
        if (hs_event_is(w->a, row, HS_IS_HIDDEN) || (is_frame && !w->timeline->with_frames))
            continue;
        track_key key = {is_frame ? HS_TRACK_FRAMES : HS_TRACK_THREAD, HS_HOST, events->thread[row]};
        add_bar(
            w, key,
            (hs_bar){events->start_ns[row], hs_event_end(events, row), hs_frame_of_event(w->a, row), row});
    }
}

static void walk_gpu_events(walker *w) {
    const hs_gpu_events *gpu = &w->p->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len && gpu->start_ns[row] < w->range.end_ns; row++) {
        bool is_annotation = gpu->kind[row] == HS_GPU_EVENT_ANNOTATION;
        track_key key = {is_annotation ? HS_TRACK_DEVICE_ANNOTATIONS : HS_TRACK_STREAM, gpu->device[row],
                         gpu->stream[row]};
        hs_frame frame = {is_annotation ? HS_FRAME_ANNOTATION : HS_FRAME_KERNEL,
                          hs_name(w->p, gpu->name[row])};
        add_bar(w, key, (hs_bar){gpu->start_ns[row], gpu->start_ns[row] + gpu->dur_ns[row], frame, row});
    }
}

bool hs_timeline_walk(hs_timeline *timeline, const hs_analysis *a, hs_interval range) {
    assert(a->stage == HS_STAGE_ALL && timeline->on_bar);
    walker w = {.timeline = timeline, .a = a, .p = a->profile, .range = range};
    for (size_t i = 0; i < timeline->tracks.len; i++)
        timeline->tracks.at[i].open_until_ns.len = 0;
    walk_steps(&w);
    walk_phases(&w);
    if (w.p->recorded || !timeline->with_frames)
        walk_source(&w);
    walk_host_events(&w);
    walk_gpu_events(&w);
    return !w.failed;
}

void hs_timeline_free(hs_timeline *timeline) {
    for (size_t i = 0; i < timeline->tracks.len; i++)
        hs_vec_free(&timeline->tracks.at[i].open_until_ns);
    hs_vec_free(&timeline->tracks);
    hs_map_free(&timeline->index);
}

static void widen(hs_interval *extent, int64_t start_ns, int64_t end_ns) {
    extent->start_ns = hs_min(extent->start_ns, start_ns);
    extent->end_ns = hs_max(extent->end_ns, end_ns);
}

hs_interval hs_profile_extent(const hs_analysis *a) {
    const hs_profile *p = a->profile;
    hs_interval extent = {INT64_MAX, INT64_MIN};
    for (hs_row row = 0; row < p->events.rows.len; row++)
        widen(&extent, p->events.start_ns[row], hs_event_end(&p->events, row));
    for (hs_row row = 0; row < p->gpu_events.rows.len; row++)
        widen(&extent, p->gpu_events.start_ns[row], p->gpu_events.start_ns[row] + p->gpu_events.dur_ns[row]);
    for (size_t i = 0; i < p->windows.len; i++)
        widen(&extent, p->windows.at[i].start_ns, p->windows.at[i].end_ns);
    for (size_t i = 0; i < a->steps.list.len; i++)
        widen(&extent, a->steps.list.at[i].start_ns, a->steps.list.at[i].end_ns);
    return extent.start_ns <= extent.end_ns ? extent : (hs_interval){0};
}
