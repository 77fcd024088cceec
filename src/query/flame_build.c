/* flame_build.c: adds a profile to a flame. The scopes (lines and modules) become nodes first. One sweep over
 * the events then puts each event under its parent event, or else under its scope, which for backward work is
 * the scope that caused it. Each instant of a thread is charged once: to its innermost event, or else to the
 * scope that was running. */
#include "analyze/attribution.h"
#include "query/flame.h"

#include <inttypes.h>
#include <stdio.h>

enum { ROOT_NODE = 0 };

/* One thread, as far as the sweep has come. */
typedef struct {
    hs_row open;              /* The innermost event that has not ended, or HS_NONE. */
    int64_t until_ns;         /* The time up to which the thread has been charged. */
    hs_scope_id caller_scope; /* The scope that was running when the outermost operator began. */
    uint32_t origin;
} thread_state;

typedef struct {
    hs_flame *f;
    const hs_analysis *a;
    const hs_profile *p;
    int64_t rank;
    thread_state *threads;
    uint32_t *sample_of_event; /* The sample that each event's time is charged to, or HS_NONE. */
    uint32_t *node_of_scope;   /* HS_NONE for a scope that is left out. */
    int64_t *unclaimed_ns;     /* For each scope, the part of its time that no event has claimed. */
    /* Caches that save hashing texts again. */
    hs_map node_cache;   /* (parent node, name) to node. */
    hs_map origin_cache; /* (thread, device) to origin. */
} flame_builder;

hs_frame hs_frame_of_scope(const hs_profile *p, hs_scope_id id) {
    static const char *const activities[HS_SPAN_KINDS] = {[HS_SPAN_FETCH] = "[data fetch]",
                                                          [HS_SPAN_BACKWARD] = "[autograd]",
                                                          [HS_SPAN_OPTIMIZER] = "[optimizer]",
                                                          [HS_SPAN_ZERO_GRAD] = "[optimizer]",
                                                          [HS_SPAN_REPLAY] = "[graph replay]"};
    const hs_scope *scope = &p->scopes.at[id];
    if (scope->kind == HS_SCOPE_SPAN)
        return (hs_frame){HS_FRAME_PHASE, scope->line < HS_SPAN_KINDS ? activities[scope->line] : NULL};
    const char *name = hs_name(p, scope->name), *file = hs_name(p, scope->file);
    if (scope->kind == HS_SCOPE_LINE)
        return (hs_frame){HS_FRAME_LINE, name, file, .line = scope->line};
    return (hs_frame){HS_FRAME_MODULE, name, file};
}

static hs_frame_kind frame_kind_of_event(const hs_analysis *a, hs_row row) {
    const hs_events *events = &a->profile->events;
    if (events->kind[row] == HS_EVENT_CALL)
        return HS_FRAME_CALL;
    if (events->kind[row] == HS_EVENT_FRAME)
        return HS_FRAME_LINE;
    /* Old traces give annotations the category of operators. Those lie in no outermost operator. */
    return hs_event_is_op(events, row) && a->outer_op[row] != HS_NONE ? HS_FRAME_OP : HS_FRAME_ANNOTATION;
}

hs_frame hs_frame_of_event(const hs_analysis *a, hs_row row) {
    return (hs_frame){frame_kind_of_event(a, row), hs_name(a->profile, a->profile->events.name[row])};
}

/* The node of a heading directly under the root. */
static uint32_t group_node(flame_builder *b, const char *name) {
    return hs_flame_child(b->f, ROOT_NODE, (hs_frame){HS_FRAME_GROUP, name});
}

/* hs_flame_child(), cached by the string id of the frame's name. */
static uint32_t child_node(flame_builder *b, uint32_t parent, hs_str name, hs_frame frame) {
    uint64_t key = hs_key(parent, name);
    uint32_t node = hs_map_get(&b->node_cache, key);
    if (node != HS_NONE)
        return node;
    node = hs_flame_child(b->f, parent, frame);
    if (node != HS_NONE && !hs_map_put(&b->node_cache, key, node))
        b->f->failed = true;
    return node;
}

static uint32_t origin_of(flame_builder *b, uint16_t thread, int device) {
    uint32_t *slot = hs_map_slot(&b->origin_cache, hs_key(thread, (uint32_t)device));
    if (!slot)
        b->f->failed = true;
    if (b->f->failed)
        return HS_NONE;
    if (*slot != HS_NONE)
        return *slot;
    /* A recording without a trace has a main thread, but no list of threads. */
    int64_t tid = thread < b->p->threads.len ? b->p->threads.at[thread].tid : b->p->pid;
    hs_str model = device == HS_HOST ? 0 : hs_map_get(&b->p->device_names, (uint32_t)device);
    char thread_name[32], device_name[32];
    snprintf(thread_name, sizeof thread_name, "thread %" PRId64, tid);
    snprintf(device_name, sizeof device_name, "cuda %d", device);
    hs_origin origin = {.thread = thread == b->a->main_thread ? "MainThread" : thread_name,
                        .device = model == HS_NONE ? device_name : hs_name(b->p, model),
                        .tid = tid,
                        .rank = b->rank};
    *slot = hs_flame_origin(b->f, origin);
    return *slot;
}

/* Whether what happened at `ns` passes the flame's `training_only` filter. */
static bool is_shown_at(const flame_builder *b, int64_t ns) {
    return !b->f->training_only || hs_window_shows(b->a, hs_windows_until(b->p, ns) - 1, HS_SERIES_MAIN);
}

static uint32_t parent_node_of_scope(flame_builder *b, const hs_scope *scope) {
    if (scope->parent != HS_NONE)
        return b->node_of_scope[scope->parent];
    return scope->worker_of ? group_node(b, "[DataLoader workers]") : ROOT_NODE;
}

/* Fills `node_of_scope`. A scope whose frame has no name shares its parent's node. hotstep's own work gets no
 * node, and neither do the scopes inside it. */
static void add_scope_nodes(flame_builder *b) {
    const hs_profile *p = b->p;
    hs_map sources = {0};
    if (!hs_profile_sources(p, &sources))
        b->f->failed = true;
    for (hs_scope_id id = 0; id < p->scopes.len; id++) {
        const hs_scope *scope = &p->scopes.at[id];
        hs_frame frame = hs_frame_of_scope(p, id);
        hs_str source = hs_map_get(&sources, hs_key(scope->file, frame.line));
        frame.source = source == HS_NONE ? NULL : hs_name(p, source);
        uint32_t parent = parent_node_of_scope(b, scope);
        bool is_overhead = scope->kind == HS_SCOPE_SPAN && scope->line == HS_SPAN_OVERHEAD;
        if (!is_overhead)
            b->node_of_scope[id] = frame.name ? hs_flame_child(b->f, parent, frame) : parent;
    }
    hs_map_free(&sources);
}

/* Starts `unclaimed_ns` at each scope's self time. */
static void init_unclaimed_time(flame_builder *b) {
    const hs_profile *p = b->p;
    if (p->recorded) {
        for (hs_scope_id id = 0; id < p->scopes.len; id++)
            b->unclaimed_ns[id] = p->scopes.at[id].self_ns;
        return;
    }
    /* A bare trace's scopes also include the frames of threads that only wait, so use
     * the segments instead. */
    for (size_t i = 1; i < p->segments.len; i++)
        if (p->segments.at[i].scope != HS_NONE)
            b->unclaimed_ns[p->segments.at[i].scope] +=
                p->segments.at[i].end_ns - p->segments.at[i - 1].end_ns;
}

/* Charges each scope with its calls, and with the time that the events have left over. */
static void charge_scopes(flame_builder *b) {
    for (hs_scope_id id = 0; id < b->p->scopes.len; id++) {
        const hs_scope *scope = &b->p->scopes.at[id];
        if (b->node_of_scope[id] == ROOT_NODE)
            continue;
        if (b->f->training_only && !hs_window_shows(b->a, scope->window, HS_SERIES_MAIN))
            continue;
        uint32_t origin;
        if (scope->worker_of)
            origin = hs_flame_origin(b->f, (hs_origin){"DataLoader worker", NULL, HS_UNKNOWN, b->rank});
        else
            origin = origin_of(b, b->a->main_thread, HS_HOST);
        uint32_t sample = hs_flame_sample(b->f, b->node_of_scope[id], origin);
        hs_flame_charge(b->f, sample, HS_WEIGHT_CPU, hs_max(0, b->unclaimed_ns[id]));
        if (hs_frame_of_scope(b->p, id).name)
            hs_flame_charge(b->f, sample, HS_WEIGHT_CALLS, scope->hits);
    }
}

static bool is_in_backward(const flame_builder *b, hs_row row) {
    hs_row outer = b->a->outer_op[row];
    return outer != HS_NONE && hs_event_is_backward(b->a, outer);
}

/* Whether the thread's open event gets the time in which the scope `running` ran. Every event gets the time
 * of its own scope. An operator also gets that of other scopes, unless it has called back into the user's
 * code; an annotation leaves that time to the scopes. */
static bool event_claims_time(const flame_builder *b, const thread_state *t, hs_scope_id running) {
    if (running == HS_NONE || running == b->a->scope[t->open])
        return true;
    return b->a->outer_op[t->open] != HS_NONE &&
           !hs_scope_within(b->p, b->p->scopes.at[running].parent, t->caller_scope);
}

/* Divides the thread's time up to `to_ns` between its open event and the scopes that were running. */
static void charge_until(flame_builder *b, thread_state *t, int64_t to_ns) {
    int64_t from_ns = t->until_ns;
    int64_t event_ns = to_ns - from_ns;
    t->until_ns = hs_max(from_ns, to_ns);
    if (t->open == HS_NONE || b->sample_of_event[t->open] == HS_NONE || event_ns <= 0)
        return;
    /* Segments describe the main thread, and the autograd threads that it waits for. */
    bool has_segments = b->a->scope && (t == &b->threads[b->a->main_thread] || is_in_backward(b, t->open));
    if (has_segments) {
        for (size_t i = hs_segment_at(b->p, from_ns); i < b->p->segments.len; i++) {
            hs_segment segment = b->p->segments.at[i];
            int64_t overlap_ns = hs_segment_overlap(b->p, i, from_ns, to_ns);
            if (!event_claims_time(b, t, segment.scope))
                event_ns -= overlap_ns;
            else if (segment.scope != HS_NONE)
                b->unclaimed_ns[segment.scope] -= overlap_ns;
            if (segment.end_ns >= to_ns)
                break;
        }
    }
    hs_flame_charge(b->f, b->sample_of_event[t->open], HS_WEIGHT_CPU, event_ns);
}

/* Ends the thread's open events, from the innermost up to but not including `outer`. */
static void close_events(flame_builder *b, thread_state *t, hs_row outer) {
    for (; t->open != outer && t->open != HS_NONE; t->open = b->a->parent[t->open])
        charge_until(b, t, hs_event_end(&b->p->events, t->open));
}

/* HS_NONE if the event has no node, or `row` is HS_NONE. */
static uint32_t node_of_event(const flame_builder *b, hs_row row) {
    if (row == HS_NONE || b->sample_of_event[row] == HS_NONE)
        return HS_NONE;
    return b->f->samples.at[b->sample_of_event[row]].node;
}

/* The main thread only waits while autograd's own thread runs a backward node. So that this time is not
 * counted twice, it is subtracted from the event in which the main thread waits. */
static void subtract_main_thread_wait(flame_builder *b, hs_row backward) {
    const hs_events *events = &b->p->events;
    hs_row waiting = b->threads[b->a->main_thread].open;
    while (waiting != HS_NONE && hs_event_end(events, waiting) < hs_event_end(events, backward))
        waiting = b->a->parent[waiting];
    if (waiting != HS_NONE)
        hs_flame_charge(b->f, b->sample_of_event[waiting], HS_WEIGHT_CPU, -events->dur_ns[backward]);
}

/* The parent node of an event that does not go under its parent event: that of its scope, or else of its
 * thread. */
static uint32_t scope_or_thread_node(flame_builder *b, hs_row row) {
    hs_scope_id scope = hs_event_scope(b->a, row);
    uint16_t thread = b->p->events.thread[row];
    if (scope != HS_NONE && !hs_event_is(b->a, row, HS_IS_STEP))
        return b->node_of_scope[scope];
    if (thread == b->a->main_thread || is_in_backward(b, row))
        return ROOT_NODE;
    char name[40];
    snprintf(name, sizeof name, "[thread %" PRId64 "]", b->p->threads.at[thread].tid);
    return group_node(b, name);
}

/* Sets the event's sample, and counts the call. */
static void add_event_node(flame_builder *b, thread_state *t, hs_row row) {
    const hs_analysis *a = b->a;
    const hs_events *events = &b->p->events;
    hs_row parent = a->parent[row];
    uint32_t parent_node = node_of_event(b, parent);
    bool nests = parent_node != HS_NONE && hs_event_scope(a, row) == hs_event_scope(a, parent);
    bool is_step = hs_event_is(a, row, HS_IS_STEP);
    /* The scopes already show Python frames, and take the place of ProfilerStep ranges. */
    if (events->kind[row] == HS_EVENT_FRAME || (b->p->segments.len && is_step)) {
        b->sample_of_event[row] = nests ? b->sample_of_event[parent] : HS_NONE;
        return;
    }
    if (!nests)
        parent_node = scope_or_thread_node(b, row);
    if (a->outer_op[row] == row) {
        t->caller_scope = hs_attribution_running_scope(a, row);
        if (is_in_backward(b, row)) {
            parent_node = child_node(b, parent_node, HS_NONE, (hs_frame){HS_FRAME_BACKWARD, "[backward]"});
            if (events->thread[row] != a->main_thread && !b->p->segments.len)
                subtract_main_thread_wait(b, row);
        }
    }
    hs_frame frame = hs_frame_of_event(a, row);
    if (is_step)
        frame.name = "ProfilerStep*";
    uint32_t node = child_node(b, parent_node, events->name[row], frame);
    b->sample_of_event[row] = hs_flame_sample(b->f, node, t->origin);
    hs_flame_charge(b->f, b->sample_of_event[row], HS_WEIGHT_CALLS, 1);
}

static void add_events(flame_builder *b) {
    const hs_events *events = &b->p->events;
    for (size_t i = 0; i < b->p->threads.len; i++)
        b->threads[i] = (thread_state){.open = HS_NONE,
                                       .until_ns = INT64_MIN,
                                       .caller_scope = HS_NONE,
                                       .origin = origin_of(b, (uint16_t)i, HS_HOST)};
    for (hs_row row = 0; row < events->rows.len && !b->f->failed; row++) {
        if (hs_event_is(b->a, row, HS_IS_HIDDEN))
            continue;
        thread_state *t = &b->threads[events->thread[row]];
        close_events(b, t, b->a->parent[row]);
        charge_until(b, t, events->start_ns[row]);
        if (is_shown_at(b, events->start_ns[row]))
            add_event_node(b, t, row);
        t->open = row;
    }
    for (size_t i = 0; i < b->p->threads.len; i++)
        close_events(b, &b->threads[i], HS_NONE);
}

/* A GPU event goes beside its launch call, under the same parent. */
static void add_gpu_events(flame_builder *b) {
    const hs_gpu_events *gpu = &b->p->gpu_events;
    for (hs_row row = 0; row < gpu->rows.len; row++) {
        if (gpu->kind[row] == HS_GPU_EVENT_ANNOTATION || !is_shown_at(b, gpu->start_ns[row]))
            continue;
        hs_row call = b->a->launch[row];
        uint32_t call_node = node_of_event(b, call);
        uint32_t parent =
            call_node == HS_NONE ? group_node(b, "[no operator]") : b->f->nodes.at[call_node].parent;
        hs_frame frame = {HS_FRAME_KERNEL, hs_name(b->p, gpu->name[row])};
        uint32_t node = child_node(b, parent, gpu->name[row], frame);
        uint16_t thread = call == HS_NONE ? b->a->main_thread : b->p->events.thread[call];
        uint32_t sample = hs_flame_sample(b->f, node, origin_of(b, thread, gpu->device[row]));
        hs_flame_charge(b->f, sample, HS_WEIGHT_DEVICE, gpu->dur_ns[row]);
        hs_flame_charge(b->f, sample, HS_WEIGHT_CALLS, 1);
    }
}

/* An allocation goes to the innermost event around it. Outside operators, its scope takes precedence. */
static void add_allocations(flame_builder *b) {
    const hs_allocations *all = &b->p->allocations;
    for (hs_row row = 0; row < all->rows.len; row++) {
        if (all->bytes[row] <= 0 || !is_shown_at(b, all->time_ns[row]))
            continue;
        hs_row event = b->a->allocator[row];
        hs_scope_id scope = hs_allocation_scope(b->a, row);
        bool in_operator = event != HS_NONE && b->a->outer_op[event] != HS_NONE;
        uint32_t node = scope != HS_NONE && !in_operator ? b->node_of_scope[scope] : node_of_event(b, event);
        if (node == ROOT_NODE || node == HS_NONE)
            node = group_node(b, "[no operator]");
        uint32_t sample = hs_flame_sample(b->f, node, origin_of(b, all->thread[row], all->device[row]));
        hs_flame_charge(b->f, sample, HS_WEIGHT_MEMORY, all->bytes[row]);
    }
}

bool hs_flame_add(hs_flame *f, const hs_analysis *a, int64_t rank) {
    assert(a->stage >= HS_STAGE_SCOPES);
    const hs_profile *p = a->profile;
    flame_builder b = {.f = f,
                       .a = a,
                       .p = p,
                       .rank = rank,
                       .threads = hs_new(thread_state, p->threads.len),
                       .sample_of_event = hs_new_ids(p->events.rows.len),
                       .node_of_scope = hs_new_ids(p->scopes.len),
                       .unclaimed_ns = hs_new(int64_t, p->scopes.len)};
    if (b.threads && b.sample_of_event && b.node_of_scope && b.unclaimed_ns) {
        add_scope_nodes(&b);
        init_unclaimed_time(&b);
        add_events(&b);
        charge_scopes(&b);
        add_gpu_events(&b);
        add_allocations(&b);
        if (p->recorded && !f->training_only)
            hs_flame_add_run(f, a, rank);
    } else {
        f->failed = true;
    }
    free(b.threads);
    free(b.sample_of_event);
    free(b.node_of_scope);
    free(b.unclaimed_ns);
    hs_map_free(&b.node_cache);
    hs_map_free(&b.origin_cache);
    return !f->failed;
}
