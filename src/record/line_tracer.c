#include "record/line_tracer.h"

#include "base/clock.h"

enum { MAX_SCOPES = 1 << 18 };
/* With torch's profiler on, no operator takes less than this. */
#define MIN_OPERATOR_NS HS_US
/* Shorter intervals than that are merged into segments of about this length. */
#define MERGED_SEGMENT_NS (16 * HS_US)

struct hs_open_scope {
    const void *token;
    uint32_t outer, scope; /* Equal until a function reaches its first line. */
    uint32_t function, line;
    bool held_span; /* A span has begun during the present line. */
};

struct hs_timeline_segment {
    int64_t end_ns;
    uint32_t scope;
};

uint32_t hs_line_tracer_add_function(hs_line_tracer *t, hs_function function) {
    if (hs_vec_push(&t->functions, function))
        return (uint32_t)t->functions.len - 1;
    hs_log_out_of_memory(t->log);
    return HS_NONE;
}

/* Adds and logs a scope. Returns its parent instead if the tree is full or memory runs out. */
static uint32_t add_scope(hs_line_tracer *t, uint64_t key, hs_scope_kind kind, hs_scope_node node) {
    if (t->nodes.len == MAX_SCOPES)
        return node.parent;
    if (!hs_vec_reserve(&t->nodes, t->nodes.len + 1) ||
        !hs_map_put(&t->children, key, (uint32_t)t->nodes.len)) {
        hs_log_out_of_memory(t->log);
        return node.parent;
    }
    hs_function function = kind == HS_SCOPE_LINE ? t->functions.at[node.function] : (hs_function){0};
    hs_log_append(t->log, &(hs_record){.type = HS_RECORD_SCOPE,
                                       .kind = kind,
                                       .scope = {node.parent, function.file, function.name,
                                                 function.first_line, node.line}});
    uint32_t scope = (uint32_t)t->nodes.len;
    t->nodes.at[scope] = node;
    t->nodes.len++;
    return scope;
}

static uint32_t find_or_add_child(hs_line_tracer *t, uint32_t parent, hs_scope_kind kind, uint32_t function,
                                  uint32_t line) {
    /* Module calls and spans have no function, so their kinds stand in as indexes that no function has. */
    uint64_t location_key = hs_key(kind == HS_SCOPE_LINE ? function : HS_NONE - kind, line);
    uint32_t location = hs_map_get(&t->location_ids, location_key);
    if (location == HS_NONE) {
        if (t->nodes.len == MAX_SCOPES)
            return parent;
        location = (uint32_t)t->location_ids.len;
        if (!hs_map_put(&t->location_ids, location_key, location)) {
            hs_log_out_of_memory(t->log);
            return parent;
        }
    }
    uint64_t child_key = hs_key(parent, location);
    uint32_t scope = hs_map_get(&t->children, child_key);
    if (scope != HS_NONE)
        return scope;
    return add_scope(t, child_key, kind, (hs_scope_node){parent, function, line});
}

uint32_t hs_line_tracer_scope(hs_line_tracer *t, uint32_t parent, uint32_t function, uint32_t line) {
    assert(function < t->functions.len);
    return find_or_add_child(t, parent, HS_SCOPE_LINE, function, line);
}

static uint32_t current_scope(const hs_line_tracer *t) {
    return t->stack.len ? hs_vec_last(&t->stack)->scope : HS_NONE;
}

/* Adds an interval that has just ended to the timeline, unless it is too short to matter. */
static void extend_timeline(hs_line_tracer *t, uint32_t scope, int64_t now_ns, int64_t dur_ns) {
    if (!hs_vec_reserve(&t->timeline, t->timeline.len + 1)) {
        hs_log_out_of_memory(t->log);
        return;
    }
    struct hs_timeline_segment *last = t->timeline.len ? hs_vec_last(&t->timeline) : NULL;
    if (t->forced_segments)
        t->forced_segments--;
    else if (dur_ns < MIN_OPERATOR_NS && last && now_ns - last->end_ns < MERGED_SEGMENT_NS)
        return;
    if (!last || last->scope != scope)
        t->timeline.len++;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): space was reserved above. */
    *hs_vec_last(&t->timeline) = (struct hs_timeline_segment){now_ns, scope};
}

/* Charges the time since the last event to the scope that was running. */
static void charge_time(hs_line_tracer *t) {
    int64_t now_ns = hs_now_ns();
    int64_t dur_ns = now_ns - t->last_event_ns;
    uint32_t scope = current_scope(t);
    t->last_event_ns = now_ns;
    if (scope != HS_NONE)
        t->nodes.at[scope].self_ns += dur_ns;
    if (!t->no_timeline)
        extend_timeline(t, scope, now_ns, dur_ns);
}

static void mark_span_begun(hs_line_tracer *t) {
    for (size_t i = 0; i < t->stack.len; i++)
        t->stack.at[i].held_span = true;
}

void hs_line_tracer_start(hs_line_tracer *t) {
    t->running = true;
    t->started_ns = hs_now_ns();
    t->last_event_ns = t->started_ns;
}

void hs_line_tracer_caught_up(hs_line_tracer *t) {
    t->timeline.len = 0;
    mark_span_begun(t);
}

static void push(hs_line_tracer *t, struct hs_open_scope open) {
    if (!hs_vec_push(&t->stack, open))
        hs_log_out_of_memory(t->log);
}

/* How deep the stack is up to and including the innermost entry for `token`; 0 if it has none. */
static size_t depth_of(const hs_line_tracer *t, const void *token) {
    size_t depth = t->stack.len;
    while (depth && t->stack.at[depth - 1].token != token)
        depth--;
    return depth;
}

void hs_line_tracer_on_call(hs_line_tracer *t, const void *token, uint32_t function, uint32_t line) {
    if (!t->running)
        return;
    charge_time(t);
    uint32_t outer = current_scope(t);
    uint32_t scope = line ? hs_line_tracer_scope(t, outer, function, line) : outer;
    if (scope != outer)
        t->nodes.at[scope].calls++;
    push(t, (struct hs_open_scope){token, outer, scope, function, line});
}

void hs_line_tracer_on_line(hs_line_tracer *t, const void *token, uint32_t line) {
    size_t depth = t->running ? depth_of(t, token) : 0;
    if (!depth)
        return;
    struct hs_open_scope *open = &t->stack.at[depth - 1];
    /* The timeline must show where an iteration of the training loop ends, even if the loop's head takes no
     * time. So a line that held a span, and the line after it, always get segments. */
    if (open->held_span)
        t->forced_segments = 2;
    open->held_span = false;
    charge_time(t);
    t->stack.len = depth;
    open->scope = hs_line_tracer_scope(t, open->outer, open->function, line);
    if (open->scope != open->outer) {
        hs_scope_node *node = &t->nodes.at[open->scope];
        node->hits++;
        if (open->line == 0)
            node->calls++;
        if (line <= open->line)
            node->repeats++;
    }
    open->line = line;
}

void hs_line_tracer_enter(hs_line_tracer *t, const void *token, hs_scope_kind kind, uint32_t number) {
    assert(kind != HS_SCOPE_LINE);
    if (!t->running)
        return;
    charge_time(t);
    if (kind == HS_SCOPE_SPAN)
        mark_span_begun(t);
    uint32_t outer = current_scope(t);
    uint32_t scope = find_or_add_child(t, outer, kind, HS_NONE, number);
    if (scope != outer)
        t->nodes.at[scope].hits++;
    push(t, (struct hs_open_scope){token, outer, scope, HS_NONE, 0});
}

void hs_line_tracer_leave(hs_line_tracer *t, const void *token) {
    size_t depth = t->running ? depth_of(t, token) : 0;
    if (depth) {
        charge_time(t);
        t->stack.len = depth - 1;
    }
}

void hs_line_tracer_stop(hs_line_tracer *t) {
    if (t->running)
        charge_time(t);
    t->running = false;
    t->stack.len = 0;
}

void hs_line_tracer_flush(hs_line_tracer *t, bool keep) {
    for (size_t i = 0; keep && i < t->timeline.len; i++)
        hs_log_append(t->log, &(hs_record){.type = HS_RECORD_SEGMENT,
                                           .id = t->timeline.at[i].scope,
                                           .segment = {t->timeline.at[i].end_ns}});
    hs_vec_free(&t->timeline);
    for (uint32_t id = 0; id < t->nodes.len; id++) {
        hs_scope_node *node = &t->nodes.at[id];
        if (keep && (node->self_ns || node->hits))
            hs_log_append(t->log,
                          &(hs_record){.type = HS_RECORD_TALLY,
                                       .id = id,
                                       .tally = {node->self_ns, node->hits, node->calls, node->repeats}});
        node->self_ns = 0;
        node->hits = node->calls = node->repeats = 0;
    }
}

void hs_line_tracer_free(hs_line_tracer *t) {
    hs_vec_free(&t->functions);
    hs_vec_free(&t->nodes);
    hs_vec_free(&t->stack);
    hs_vec_free(&t->timeline);
    hs_map_free(&t->location_ids);
    hs_map_free(&t->children);
}
