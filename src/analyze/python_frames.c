#include "analyze/python_frames.h"

#define MODULE_PREFIX "nn.Module: "

typedef struct {
    int64_t end_ns;
    hs_scope_id scope;
} open_frame;

typedef HS_VEC(open_frame) frame_stack;

typedef struct {
    hs_profile *profile;
    hs_map children; /* (scope, frame text) to the scope inside it; itself if the frame is left out. */
    bool failed;
} builder;

static hs_str intern(builder *b, hs_slice text) {
    hs_str id = hs_intern(&b->profile->strings, text);
    b->failed |= id == HS_NONE;
    return id == HS_NONE ? 0 : id;
}

static bool is_library(hs_slice file) {
    return file.len == 0 || file.at[0] == '<' || hs_starts_with(file.at, "torch/") ||
           hs_starts_with(file.at, "torch\\") || memmem(file.at, file.len, "/torch/", 7) ||
           memmem(file.at, file.len, "\\torch\\", 7) || memmem(file.at, file.len, "-packages", 9);
}

/* Reads "path.py(12): function" or "nn.Module: Linear_3". False for what is plainly not the user's. */
static bool parse_frame(builder *b, const char *text, hs_scope *scope) {
    if (hs_starts_with(text, MODULE_PREFIX)) {
        scope->kind = HS_SCOPE_MODULE;
        scope->name = intern(b, hs_slice_of(text + strlen(MODULE_PREFIX)));
        return true;
    }
    const char *close = strstr(text, "): "),
               *open = close ? memrchr(text, '(', (size_t)(close - text)) : NULL;
    if (!open || is_library(hs_slice_between(text, open)))
        return false;
    scope->kind = HS_SCOPE_LINE;
    scope->file = intern(b, hs_slice_between(text, open));
    scope->name = intern(b, hs_slice_of(close + 3));
    scope->line = (uint32_t)strtoul(open + 1, NULL, 10);
    return true;
}

static hs_scope_id scope_inside(builder *b, hs_scope_id parent, hs_str frame, bool at_first_line) {
    hs_profile *p = b->profile;
    size_t known = b->children.len;
    uint32_t *slot = hs_map_slot(&b->children, hs_key(parent, frame));
    b->failed |= !slot;
    if (!slot || b->children.len == known)
        return slot ? *slot : parent;
    hs_scope scope = {.parent = parent, .window = HS_NONE};
    *slot = parent;
    if (parse_frame(b, hs_name(p, frame), &scope)) {
        scope.first_line = at_first_line ? scope.line : 0;
        if (hs_vec_push(&p->scopes, scope))
            *slot = (hs_scope_id)p->scopes.len - 1;
        else
            b->failed = true;
    }
    return *slot;
}

static void end_segment(builder *b, int64_t end_ns, hs_scope_id scope) {
    b->failed |= !hs_vec_push(&b->profile->segments, (hs_segment){end_ns, scope});
}

static void close_frames(builder *b, frame_stack *stack, int64_t until_ns, bool on_timeline) {
    for (; stack->len && hs_vec_last(stack)->end_ns <= until_ns; stack->len--)
        if (on_timeline)
            end_segment(b, hs_vec_last(stack)->end_ns, hs_vec_last(stack)->scope);
}

static void add_frame(builder *b, frame_stack *stack, hs_row row, bool on_timeline) {
    hs_profile *p = b->profile;
    int64_t start_ns = p->events.start_ns[row], end_ns = hs_event_end(&p->events, row);
    close_frames(b, stack, start_ns, on_timeline);
    open_frame outer = stack->len ? *hs_vec_last(stack) : (open_frame){INT64_MAX, HS_NONE};
    hs_scope_id scope = scope_inside(b, outer.scope, p->events.name[row], true);
    if (scope == outer.scope)
        return;
    end_ns = hs_min(end_ns, outer.end_ns);
    p->scopes.at[scope].self_ns += end_ns - start_ns;
    p->scopes.at[scope].hits++;
    p->scopes.at[scope].calls++;
    if (outer.scope != HS_NONE)
        p->scopes.at[outer.scope].self_ns -= end_ns - start_ns;
    if (on_timeline)
        end_segment(b, start_ns, outer.scope);
    b->failed |= !hs_vec_push(stack, (open_frame){end_ns, scope});
}

/* The main thread if it has frames. Some versions put them on a thread of their own, so else the busiest. */
static uint16_t timeline_thread(const hs_analysis *a, int64_t *frames) {
    const hs_events *events = &a->profile->events;
    uint16_t busiest = 0;
    for (hs_row row = 0; row < events->rows.len; row++)
        if (events->kind[row] == HS_EVENT_FRAME && ++frames[events->thread[row]] > frames[busiest])
            busiest = events->thread[row];
    return frames[a->main_thread] ? a->main_thread : busiest;
}

static void from_frame_events(builder *b, const hs_analysis *a) {
    const hs_events *events = &b->profile->events;
    size_t threads = b->profile->threads.len;
    int64_t *frames = hs_new(int64_t, threads);
    frame_stack *stacks = hs_new(frame_stack, threads);
    b->failed = !frames || !stacks;
    uint16_t timeline = b->failed ? 0 : timeline_thread(a, frames);
    for (hs_row row = 0; !b->failed && frames[timeline] && row < events->rows.len; row++)
        if (events->kind[row] == HS_EVENT_FRAME)
            add_frame(b, &stacks[events->thread[row]], row, events->thread[row] == timeline);
    for (size_t i = 0; stacks && i < threads; i++) {
        close_frames(b, &stacks[i], INT64_MAX, i == timeline);
        hs_vec_free(&stacks[i]);
    }
    free(stacks);
    free(frames);
}

static hs_scope_id scope_of_stack(builder *b, hs_str stack) {
    const char *text = hs_name(b->profile, stack);
    hs_scope_id scope = HS_NONE;
    for (const char *end = text + strlen(text); end > text;) {
        const char *separator = memrchr(text, ';', (size_t)(end - text));
        scope =
            scope_inside(b, scope, intern(b, hs_slice_between(separator ? separator + 1 : text, end)), false);
        end = separator ? separator : text;
    }
    return scope;
}

static void from_call_stacks(builder *b, hs_analysis *a) {
    hs_profile *p = b->profile;
    hs_scope_id *of_detail = hs_new_ids(p->details.len);
    if ((b->failed = !of_detail))
        return;
    for (size_t i = 0; !b->failed && i < p->details.len; i++)
        of_detail[i] = scope_of_stack(b, p->details.at[i].stack);
    if (!b->failed && p->scopes.len)
        b->failed = !(a->scope = hs_new_ids(p->events.rows.len));
    for (hs_row row = 0; a->scope && row < p->events.rows.len; row++) {
        hs_scope_id scope = a->scope[row] = of_detail[p->events.detail[row]];
        if (scope != HS_NONE && a->outer_op[row] == row) {
            p->scopes.at[scope].self_ns += p->events.dur_ns[row];
            p->scopes.at[scope].hits++;
            p->scopes.at[scope].calls++;
        }
    }
    free(of_detail);
}

bool hs_frames_to_scopes(hs_analysis *a) {
    builder b = {.profile = a->profile};
    from_frame_events(&b, a);
    if (!b.failed && !a->profile->scopes.len)
        from_call_stacks(&b, a);
    hs_map_free(&b.children);
    return !b.failed;
}
