/* Adds a profile to a flame. Each instant of a thread goes to its innermost event, or else stays with the
 * line or module that was running. An event hangs under its scope, which for backward work is the one that
 * caused it. */
#include "analyze/attribution.h"
#include "query/flame.h"

#include <inttypes.h>
#include <stdio.h>

/* One thread, as far as the sweep has come. */
typedef struct {
    hs_row open;
    int64_t until_ns;
    hs_scope_id entered_from; /* Where the user's code was as the outermost operator began. */
    uint32_t origin;
} strand;

typedef struct {
    hs_flame *f;
    const hs_analysis *a;
    const hs_profile *p;
    int64_t rank;
    strand *strands;
    uint32_t *sample_of;     /* For each event; HS_NONE if its time is not its own. */
    uint32_t *node_of_scope; /* HS_NONE for one that is left out. */
    int64_t *left_ns;        /* For each scope, the time that no event has claimed. */
    hs_map nodes, origins;   /* Save looking texts up again. */
} stacker;

hs_frame hs_frame_of_scope(const hs_profile *p, hs_scope_id id) {
    static const char *const activities[HS_SPAN_KINDS] = {[HS_SPAN_FETCH] = "[data fetch]",
                                                          [HS_SPAN_BACKWARD] = "[autograd]",
                                                          [HS_SPAN_OPTIMIZER] = "[optimizer]",
                                                          [HS_SPAN_ZERO_GRAD] = "[optimizer]"};
    const hs_scope *scope = &p->scopes.at[id];
    if (scope->kind == HS_SCOPE_ACTIVITY)
        return (hs_frame){HS_FRAME_PHASE, scope->line < HS_SPAN_KINDS ? activities[scope->line] : NULL};
    bool is_line = scope->kind == HS_SCOPE_LINE;
    return (hs_frame){is_line ? HS_FRAME_LINE : HS_FRAME_MODULE, hs_name(p, scope->name),
                      hs_name(p, scope->file), .line = is_line ? scope->line : 0};
}

hs_frame hs_frame_of_event(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    hs_frame_kind kind = events->kind[row] == HS_EVENT_CALL                           ? HS_FRAME_CALL
                         : events->kind[row] == HS_EVENT_FRAME                        ? HS_FRAME_LINE
                         : hs_event_is_op(events, row) && a->outer_op[row] != HS_NONE ? HS_FRAME_OP
                                                                                      : HS_FRAME_ANNOTATION;
    return (hs_frame){kind, hs_name(a->profile, events->name[row])};
}

static uint32_t group(stacker *s, const char *name) {
    return hs_flame_child(s->f, 0, (hs_frame){HS_FRAME_GROUP, name});
}

static uint32_t child(stacker *s, uint32_t parent, hs_str name, hs_frame frame) {
    uint32_t node = hs_map_get(&s->nodes, hs_key(parent, name));
    if (node == HS_NONE && (node = hs_flame_child(s->f, parent, frame)) != HS_NONE)
        s->f->failed |= !hs_map_put(&s->nodes, hs_key(parent, name), node);
    return node;
}

static uint32_t origin_of(stacker *s, uint16_t thread, int device) {
    uint32_t *slot = hs_map_slot(&s->origins, hs_key(thread, (uint32_t)device));
    if ((s->f->failed |= !slot))
        return HS_NONE;
    if (*slot != HS_NONE)
        return *slot;
    int64_t tid = thread < s->p->threads.len ? s->p->threads.at[thread].tid : s->p->pid;
    hs_str model = device == HS_HOST ? 0 : hs_map_get(&s->p->device_names, (uint32_t)device);
    char thread_name[32], device_name[32];
    snprintf(thread_name, sizeof thread_name, "thread %" PRId64, tid);
    snprintf(device_name, sizeof device_name, "cuda %d", device);
    return *slot = hs_flame_origin(s->f, (hs_origin){thread == s->a->main_thread ? "MainThread" : thread_name,
                                                     model == HS_NONE ? device_name : hs_name(s->p, model),
                                                     tid, s->rank});
}

static bool is_shown_at(const stacker *s, int64_t ns) {
    return !s->f->training_only || hs_window_shows(s->a, hs_windows_until(s->p, ns) - 1, HS_SERIES_MAIN);
}

static void place_scopes(stacker *s) {
    const hs_profile *p = s->p;
    hs_map sources = {0};
    s->f->failed |= !hs_profile_sources(p, &sources);
    for (hs_scope_id id = 0; id < p->scopes.len; id++) {
        const hs_scope *scope = &p->scopes.at[id];
        hs_frame frame = hs_frame_of_scope(p, id);
        hs_str source = hs_map_get(&sources, hs_key(scope->file, frame.line));
        frame.source = source == HS_NONE ? NULL : hs_name(p, source);
        uint32_t outer = scope->parent != HS_NONE ? s->node_of_scope[scope->parent]
                         : scope->worker_of       ? group(s, "[DataLoader workers]")
                                                  : 0;
        if (scope->kind != HS_SCOPE_ACTIVITY || scope->line != HS_SPAN_OVERHEAD)
            s->node_of_scope[id] = frame.name ? hs_flame_child(s->f, outer, frame) : outer;
        s->left_ns[id] = p->recorded ? scope->self_ns : 0;
    }
    /* A trace also has the frames of threads that only wait, so it is its timeline that counts. */
    for (size_t i = 1; !p->recorded && i < p->segments.len; i++)
        if (p->segments.at[i].scope != HS_NONE)
            s->left_ns[p->segments.at[i].scope] += p->segments.at[i].end_ns - p->segments.at[i - 1].end_ns;
    hs_map_free(&sources);
}

static void settle_scopes(stacker *s) {
    for (hs_scope_id id = 0; id < s->p->scopes.len; id++) {
        const hs_scope *scope = &s->p->scopes.at[id];
        if (!s->node_of_scope[id] ||
            (s->f->training_only && !hs_window_shows(s->a, scope->window, HS_SERIES_MAIN)))
            continue;
        uint32_t origin =
            scope->worker_of
                ? hs_flame_origin(s->f, (hs_origin){"DataLoader worker", NULL, HS_UNKNOWN, s->rank})
                : origin_of(s, s->a->main_thread, HS_HOST);
        uint32_t sample = hs_flame_sample(s->f, s->node_of_scope[id], origin);
        hs_flame_charge(s->f, sample, HS_WEIGHT_CPU, hs_max(0, s->left_ns[id]));
        hs_flame_charge(s->f, sample, HS_WEIGHT_CALLS, hs_frame_of_scope(s->p, id).name ? scope->hits : 0);
    }
}

static bool is_backward(const stacker *s, hs_row row) {
    return s->a->outer_op[row] != HS_NONE && hs_event_is_backward(s->a, s->a->outer_op[row]);
}

/* An operator has its time to itself, unless it calls back into the user's code. A mere range gives way to
 * it. */
static bool claims(const stacker *s, const strand *t, hs_scope_id running) {
    if (running == HS_NONE || running == s->a->scope[t->open])
        return true;
    return s->a->outer_op[t->open] != HS_NONE &&
           !hs_scope_within(s->p, s->p->scopes.at[running].parent, t->entered_from);
}

/* Gives the time until then to the thread's open event. */
static void advance(stacker *s, strand *t, int64_t to_ns) {
    int64_t from_ns = t->until_ns, own_ns = to_ns - from_ns;
    t->until_ns = hs_max(from_ns, to_ns);
    if (t->open == HS_NONE || s->sample_of[t->open] == HS_NONE || own_ns <= 0)
        return;
    bool on_timeline = s->a->scope && (t == &s->strands[s->a->main_thread] || is_backward(s, t->open));
    for (size_t i = on_timeline ? hs_segment_at(s->p, from_ns) : SIZE_MAX; i < s->p->segments.len; i++) {
        hs_segment segment = s->p->segments.at[i];
        int64_t ns = hs_segment_overlap(s->p, i, from_ns, to_ns);
        if (!claims(s, t, segment.scope))
            own_ns -= ns;
        else if (segment.scope != HS_NONE)
            s->left_ns[segment.scope] -= ns;
        if (segment.end_ns >= to_ns)
            break;
    }
    hs_flame_charge(s->f, s->sample_of[t->open], HS_WEIGHT_CPU, own_ns);
}

static void close_until(stacker *s, strand *t, hs_row outer) {
    for (; t->open != outer && t->open != HS_NONE; t->open = s->a->parent[t->open])
        advance(s, t, hs_event_end(&s->p->events, t->open));
}

static uint32_t node_of(const stacker *s, hs_row row) {
    return row == HS_NONE || s->sample_of[row] == HS_NONE ? HS_NONE
                                                          : s->f->samples.at[s->sample_of[row]].node;
}

/* The main thread only waits while autograd's own thread works. */
static void excuse_main_thread(stacker *s, hs_row backward) {
    const hs_events *events = &s->p->events;
    hs_row waiting = s->strands[s->a->main_thread].open;
    while (waiting != HS_NONE && hs_event_end(events, waiting) < hs_event_end(events, backward))
        waiting = s->a->parent[waiting];
    if (waiting != HS_NONE)
        hs_flame_charge(s->f, s->sample_of[waiting], HS_WEIGHT_CPU, -events->dur_ns[backward]);
}

/* For an event that is not simply inside its parent. */
static uint32_t anchor(stacker *s, hs_row row) {
    hs_scope_id scope = hs_event_scope(s->a, row);
    uint16_t thread = s->p->events.thread[row];
    if (scope != HS_NONE && !hs_event_is(s->a, row, HS_IS_STEP))
        return s->node_of_scope[scope];
    if (thread == s->a->main_thread || is_backward(s, row))
        return 0;
    char name[40];
    snprintf(name, sizeof name, "[thread %" PRId64 "]", s->p->threads.at[thread].tid);
    return group(s, name);
}

static void place_event(stacker *s, strand *t, hs_row row) {
    const hs_analysis *a = s->a;
    const hs_events *events = &s->p->events;
    hs_row parent = a->parent[row];
    bool nests = node_of(s, parent) != HS_NONE && hs_event_scope(a, row) == hs_event_scope(a, parent);
    /* The scopes stand for these. */
    if (events->kind[row] == HS_EVENT_FRAME || (s->p->segments.len && hs_event_is(a, row, HS_IS_STEP))) {
        s->sample_of[row] = nests ? s->sample_of[parent] : HS_NONE;
        return;
    }
    uint32_t base = nests ? node_of(s, parent) : anchor(s, row);
    if (a->outer_op[row] == row) {
        t->entered_from = hs_timeline_scope(a, row);
        if (is_backward(s, row))
            base = child(s, base, HS_NONE, (hs_frame){HS_FRAME_BACKWARD, "[backward]"});
        if (is_backward(s, row) && events->thread[row] != a->main_thread && !s->p->segments.len)
            excuse_main_thread(s, row);
    }
    hs_frame frame = hs_frame_of_event(a, row);
    frame.name = hs_event_is(a, row, HS_IS_STEP) ? "ProfilerStep*" : frame.name;
    s->sample_of[row] = hs_flame_sample(s->f, child(s, base, events->name[row], frame), t->origin);
    hs_flame_charge(s->f, s->sample_of[row], HS_WEIGHT_CALLS, 1);
}

static void add_events(stacker *s) {
    const hs_events *events = &s->p->events;
    for (size_t i = 0; i < s->p->threads.len; i++)
        s->strands[i] = (strand){HS_NONE, INT64_MIN, HS_NONE, origin_of(s, (uint16_t)i, HS_HOST)};
    for (hs_row row = 0; row < events->rows.len && !s->f->failed; row++) {
        if (hs_event_is(s->a, row, HS_IS_HIDDEN))
            continue;
        strand *t = &s->strands[events->thread[row]];
        close_until(s, t, s->a->parent[row]);
        advance(s, t, events->start_ns[row]);
        if (is_shown_at(s, events->start_ns[row]))
            place_event(s, t, row);
        t->open = row;
    }
    for (size_t i = 0; i < s->p->threads.len; i++)
        close_until(s, &s->strands[i], HS_NONE);
}

static void add_work(stacker *s) {
    const hs_work *work = &s->p->work;
    for (hs_row row = 0; row < work->rows.len; row++) {
        hs_row call = s->a->launch[row];
        if (work->kind[row] == HS_WORK_ANNOTATION || !is_shown_at(s, work->start_ns[row]))
            continue;
        uint32_t base = node_of(s, call);
        base = base == HS_NONE ? group(s, "[no operator]") : s->f->nodes.at[base].parent;
        uint32_t node =
            child(s, base, work->name[row], (hs_frame){HS_FRAME_KERNEL, hs_name(s->p, work->name[row])});
        uint16_t thread = call == HS_NONE ? s->a->main_thread : s->p->events.thread[call];
        uint32_t sample = hs_flame_sample(s->f, node, origin_of(s, thread, work->device[row]));
        hs_flame_charge(s->f, sample, HS_WEIGHT_DEVICE, work->dur_ns[row]);
        hs_flame_charge(s->f, sample, HS_WEIGHT_CALLS, 1);
    }
}

static void add_allocations(stacker *s) {
    const hs_allocations *all = &s->p->allocations;
    for (hs_row row = 0; row < all->rows.len; row++) {
        if (all->bytes[row] <= 0 || !is_shown_at(s, all->time_ns[row]))
            continue;
        hs_row around = s->a->allocator[row];
        hs_scope_id scope = hs_allocation_scope(s->a, row);
        uint32_t node = scope != HS_NONE && (around == HS_NONE || s->a->outer_op[around] == HS_NONE)
                            ? s->node_of_scope[scope]
                            : node_of(s, around);
        node = node && node != HS_NONE ? node : group(s, "[no operator]");
        hs_flame_charge(s->f, hs_flame_sample(s->f, node, origin_of(s, all->thread[row], all->device[row])),
                        HS_WEIGHT_MEMORY, all->bytes[row]);
    }
}

bool hs_flame_add(hs_flame *f, const hs_analysis *a, int64_t rank) {
    const hs_profile *p = a->profile;
    stacker s = {f,
                 a,
                 p,
                 rank,
                 .strands = hs_new(strand, p->threads.len),
                 .sample_of = hs_new_ids(p->events.rows.len),
                 .node_of_scope = hs_new_ids(p->scopes.len),
                 .left_ns = hs_new(int64_t, p->scopes.len)};
    if (s.strands && s.sample_of && s.node_of_scope && s.left_ns) {
        place_scopes(&s);
        add_events(&s);
        settle_scopes(&s);
        add_work(&s);
        add_allocations(&s);
    } else {
        f->failed = true;
    }
    free(s.strands);
    free(s.sample_of);
    free(s.node_of_scope);
    free(s.left_ns);
    hs_map_free(&s.nodes);
    hs_map_free(&s.origins);
    return !f->failed;
}
