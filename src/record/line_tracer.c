#include "record/line_tracer.h"

#include "base/clock.h"

enum { MOST_SCOPES = 1 << 18 };
/* No operator fits in less than the first, with the profiler on. Shorter stretches are lumped together. */
#define OWN_SEGMENT_NS HS_US
#define LUMPED_SEGMENT_NS (16 * HS_US)
#define LONG_STRETCH_NS (5 * HS_US / 2)

struct hs_open_scope {
    const void *token;
    uint32_t outer, scope; /* The same until a function reaches its first line. */
    uint32_t function, line;
    bool held_span; /* On the present line. */
};

struct hs_stretch {
    int64_t end_ns;
    uint32_t scope;
};

uint32_t hs_lines_function(hs_lines_tracer *t, hs_function function) {
    if (hs_vec_push(&t->functions, function))
        return (uint32_t)t->functions.len - 1;
    hs_log_out_of_memory(t->log);
    return HS_NONE;
}

static uint32_t add_scope(hs_lines_tracer *t, uint64_t key, hs_scope_kind kind, hs_node node) {
    if (t->nodes.len == MOST_SCOPES)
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
    t->nodes.at[t->nodes.len] = node;
    return (uint32_t)t->nodes.len++;
}

static uint32_t child_of(hs_lines_tracer *t, uint32_t parent, hs_scope_kind kind, uint32_t function,
                         uint32_t line) {
    uint64_t place_key = hs_key(kind == HS_SCOPE_LINE ? function : HS_NONE - kind, line);
    uint32_t place = hs_map_get(&t->places, place_key);
    if (place == HS_NONE && t->nodes.len == MOST_SCOPES)
        return parent;
    if (place == HS_NONE && !hs_map_put(&t->places, place_key, place = (uint32_t)t->places.len)) {
        hs_log_out_of_memory(t->log);
        return parent;
    }
    uint32_t scope = hs_map_get(&t->children, hs_key(parent, place));
    return scope != HS_NONE ? scope
                            : add_scope(t, hs_key(parent, place), kind, (hs_node){parent, function, line});
}

uint32_t hs_lines_scope(hs_lines_tracer *t, uint32_t parent, uint32_t function, uint32_t line) {
    return child_of(t, parent, HS_SCOPE_LINE, function, line);
}

static uint32_t present_scope(const hs_lines_tracer *t) {
    return t->stack.len ? hs_vec_last(&t->stack)->scope : HS_NONE;
}

/* Charges the time since the last event to the scope that was running. */
static void stamp(hs_lines_tracer *t) {
    int64_t now_ns = hs_now_ns(), dur_ns = now_ns - t->stamp_ns;
    uint32_t scope = present_scope(t);
    t->stamp_ns = now_ns;
    t->effort += dur_ns >= LONG_STRETCH_NS ? HS_FULL_EFFORT : dur_ns >= OWN_SEGMENT_NS;
    if (scope != HS_NONE)
        t->nodes.at[scope].self_ns += dur_ns;
    if (t->no_timeline)
        return;
    if (!hs_vec_reserve(&t->timeline, t->timeline.len + 1)) {
        hs_log_out_of_memory(t->log);
        return;
    }
    struct hs_stretch *last = t->timeline.len ? hs_vec_last(&t->timeline) : NULL;
    if (t->owed_segments)
        t->owed_segments--;
    else if (dur_ns < OWN_SEGMENT_NS && last && now_ns - last->end_ns < LUMPED_SEGMENT_NS)
        return;
    if (!last || last->scope != scope)
        t->timeline.len++;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): room was reserved above. */
    *hs_vec_last(&t->timeline) = (struct hs_stretch){now_ns, scope};
}

static void note_span(hs_lines_tracer *t) {
    for (size_t i = 0; i < t->stack.len; i++)
        t->stack.at[i].held_span = true;
}

void hs_lines_start(hs_lines_tracer *t) {
    t->running = true;
    t->started_ns = t->stamp_ns = hs_now_ns();
    t->effort = 0;
}

void hs_lines_caught_up(hs_lines_tracer *t) {
    t->timeline.len = 0;
    note_span(t);
}

static void push(hs_lines_tracer *t, struct hs_open_scope open) {
    if (!hs_vec_push(&t->stack, open))
        hs_log_out_of_memory(t->log);
}

/* How deep the stack is up to and including the innermost entry for `token`; 0 if it has none. */
static size_t depth_of(const hs_lines_tracer *t, const void *token) {
    size_t depth = t->stack.len;
    while (depth && t->stack.at[depth - 1].token != token)
        depth--;
    return depth;
}

void hs_lines_call(hs_lines_tracer *t, const void *token, uint32_t function, uint32_t line) {
    if (!t->running)
        return;
    stamp(t);
    uint32_t outer = present_scope(t), scope = line ? hs_lines_scope(t, outer, function, line) : outer;
    if (scope != outer)
        t->nodes.at[scope].calls++;
    push(t, (struct hs_open_scope){token, outer, scope, function, line});
}

void hs_lines_line(hs_lines_tracer *t, const void *token, uint32_t line) {
    size_t depth = t->running ? depth_of(t, token) : 0;
    if (!depth)
        return;
    struct hs_open_scope *open = &t->stack.at[depth - 1];
    /* The timeline must show where one turn of the training loop ends, even if its head takes no time. */
    if (open->held_span)
        t->owed_segments = 2;
    open->held_span = false;
    stamp(t);
    t->stack.len = depth;
    open->scope = hs_lines_scope(t, open->outer, open->function, line);
    if (open->scope != open->outer) {
        hs_node *node = &t->nodes.at[open->scope];
        node->hits++;
        node->calls += !open->line;
        node->repeats += line <= open->line;
    }
    open->line = line;
}

void hs_lines_enter(hs_lines_tracer *t, const void *token, hs_scope_kind kind, uint32_t number) {
    if (!t->running)
        return;
    stamp(t);
    if (kind == HS_SCOPE_ACTIVITY)
        note_span(t);
    uint32_t outer = present_scope(t), scope = child_of(t, outer, kind, HS_NONE, number);
    if (scope != outer)
        t->nodes.at[scope].hits++;
    push(t, (struct hs_open_scope){token, outer, scope, HS_NONE, 0});
}

void hs_lines_leave(hs_lines_tracer *t, const void *token) {
    size_t depth = t->running ? depth_of(t, token) : 0;
    if (depth) {
        stamp(t);
        t->stack.len = depth - 1;
    }
}

void hs_lines_stop(hs_lines_tracer *t) {
    if (t->running)
        stamp(t);
    t->running = false;
    t->stack.len = 0;
}

void hs_lines_flush(hs_lines_tracer *t, bool keep) {
    for (size_t i = 0; keep && i < t->timeline.len; i++)
        hs_log_append(t->log, &(hs_record){.type = HS_RECORD_SEGMENT,
                                           .id = t->timeline.at[i].scope,
                                           .segment = {t->timeline.at[i].end_ns}});
    hs_vec_free(&t->timeline);
    for (uint32_t id = 0; id < t->nodes.len; id++) {
        hs_node *node = &t->nodes.at[id];
        if (keep && (node->self_ns || node->hits))
            hs_log_append(t->log,
                          &(hs_record){.type = HS_RECORD_TALLY,
                                       .id = id,
                                       .tally = {node->self_ns, node->hits, node->calls, node->repeats}});
        node->self_ns = node->hits = node->calls = node->repeats = 0;
    }
}

void hs_lines_free(hs_lines_tracer *t) {
    hs_vec_free(&t->functions);
    hs_vec_free(&t->nodes);
    hs_vec_free(&t->stack);
    hs_vec_free(&t->timeline);
    hs_map_free(&t->places);
    hs_map_free(&t->children);
}
