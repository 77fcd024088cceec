/* python_frames.c: builds the scope tree from frame events, or else from operators' call stacks. Frames in
 * libraries get no scope, so their time stays with the user's frame that called them. */
#include "analyze/python_frames.h"

#define MODULE_PREFIX "nn.Module: "

typedef struct {
    int64_t end_ns;
    hs_scope_id scope;
} open_frame;

typedef HS_VEC(open_frame) frame_stack;

typedef struct {
    hs_profile *profile;
    hs_map children; /* (parent scope, frame text) to the frame's scope; to the parent for a library frame. */
    bool failed;     /* Out of memory. */
} scope_builder;

/* If out of memory, sets `failed` and returns the empty string. */
static hs_str intern(scope_builder *b, hs_slice text) {
    hs_str id = hs_intern(&b->profile->strings, text);
    if (id != HS_NONE)
        return id;
    b->failed = true;
    return 0;
}

static bool contains(hs_slice text, const char *part) {
    return memmem(text.at, text.len, part, strlen(part)) != NULL;
}

static bool is_library(hs_slice file) {
    return file.len == 0 || file.at[0] == '<' || hs_starts_with(file.at, "torch/") ||
           hs_starts_with(file.at, "torch\\") || contains(file, "/torch/") || contains(file, "\\torch\\") ||
           contains(file, "-packages");
}

/* Parses "path.py(12): function" or "nn.Module: Linear_3" into `scope`. False for any other text, and for a
 * frame in a library. */
static bool parse_frame(scope_builder *b, const char *text, hs_scope *scope) {
    if (hs_starts_with(text, MODULE_PREFIX)) {
        scope->kind = HS_SCOPE_MODULE;
        scope->name = intern(b, hs_slice_of(text + strlen(MODULE_PREFIX)));
        return true;
    }
    const char *close = strstr(text, "): ");
    if (!close)
        return false;
    const char *open = memrchr(text, '(', (size_t)(close - text));
    if (!open || is_library(hs_slice_between(text, open)))
        return false;
    scope->kind = HS_SCOPE_LINE;
    scope->file = intern(b, hs_slice_between(text, open));
    scope->name = intern(b, hs_slice_of(close + strlen("): ")));
    scope->line = (uint32_t)strtoul(open + 1, NULL, 10);
    return true;
}

/* The scope of a frame that is called from `parent`, which is added if it is new. Returns `parent` if the
 * frame gets no scope. `at_first_line` says that the frame's line number is that of its function's `def`. */
static hs_scope_id child_scope(scope_builder *b, hs_scope_id parent, hs_str frame, bool at_first_line) {
    hs_profile *p = b->profile;
    size_t len_before = b->children.len;
    uint32_t *slot = hs_map_slot(&b->children, hs_key(parent, frame));
    if (!slot) {
        b->failed = true;
        return parent;
    }
    /* HS_NONE is a valid entry here, so a known key shows by the map not having grown. */
    if (b->children.len == len_before)
        return *slot;
    hs_scope scope = {.parent = parent, .window = HS_NONE};
    *slot = parent;
    if (parse_frame(b, hs_name(p, frame), &scope)) {
        scope.first_line = at_first_line ? scope.line : 0;
        if (hs_profile_add_scope(p, scope))
            *slot = (hs_scope_id)p->scopes.len - 1;
        else
            b->failed = true;
    }
    return *slot;
}

static void count_call(hs_scope *scope, int64_t dur_ns) {
    scope->self_ns += dur_ns;
    scope->hits++;
    scope->calls++;
}

static void end_segment(scope_builder *b, int64_t end_ns, hs_scope_id scope) {
    if (!hs_vec_push(&b->profile->segments, (hs_segment){end_ns, scope}))
        b->failed = true;
}

/* Pops the frames that end by `until_ns`. */
static void close_frames(scope_builder *b, frame_stack *stack, int64_t until_ns, bool makes_segments) {
    for (; stack->len && hs_vec_last(stack)->end_ns <= until_ns; stack->len--)
        if (makes_segments)
            end_segment(b, hs_vec_last(stack)->end_ns, hs_vec_last(stack)->scope);
}

static void add_frame(scope_builder *b, frame_stack *stack, hs_row row, bool makes_segments) {
    hs_profile *p = b->profile;
    int64_t start_ns = p->events.start_ns[row];
    close_frames(b, stack, start_ns, makes_segments);
    open_frame outer = stack->len ? *hs_vec_last(stack) : (open_frame){INT64_MAX, HS_NONE};
    hs_scope_id scope = child_scope(b, outer.scope, p->events.name[row], true);
    if (scope == outer.scope)
        return;
    int64_t end_ns = hs_min(hs_event_end(&p->events, row), outer.end_ns);
    count_call(&p->scopes.at[scope], end_ns - start_ns);
    if (outer.scope != HS_NONE)
        p->scopes.at[outer.scope].self_ns -= end_ns - start_ns;
    if (makes_segments)
        end_segment(b, start_ns, outer.scope);
    if (!hs_vec_push(stack, (open_frame){end_ns, scope}))
        b->failed = true;
}

/* The thread whose frames become the segments: the main thread if it has frames. Some versions of torch put
 * the frames on a thread of their own, so otherwise it is the thread with the most. Fills `frame_counts`. */
static uint16_t choose_segment_thread(const hs_analysis *a, int64_t *frame_counts) {
    const hs_events *events = &a->profile->events;
    uint16_t busiest = 0;
    for (hs_row row = 0; row < events->rows.len; row++) {
        if (events->kind[row] != HS_EVENT_FRAME)
            continue;
        uint16_t thread = events->thread[row];
        frame_counts[thread]++;
        if (frame_counts[thread] > frame_counts[busiest])
            busiest = thread;
    }
    return frame_counts[a->main_thread] ? a->main_thread : busiest;
}

static void build_from_frame_events(scope_builder *b, const hs_analysis *a) {
    const hs_events *events = &b->profile->events;
    size_t thread_count = b->profile->threads.len;
    int64_t *frame_counts = hs_new(int64_t, thread_count);
    frame_stack *stacks = hs_new(frame_stack, thread_count);
    if (!frame_counts || !stacks) {
        b->failed = true;
        goto done;
    }
    uint16_t segment_thread = choose_segment_thread(a, frame_counts);
    if (!frame_counts[segment_thread])
        goto done;
    for (hs_row row = 0; !b->failed && row < events->rows.len; row++)
        if (events->kind[row] == HS_EVENT_FRAME)
            add_frame(b, &stacks[events->thread[row]], row, events->thread[row] == segment_thread);
    for (size_t thread = 0; thread < thread_count; thread++) {
        close_frames(b, &stacks[thread], INT64_MAX, thread == segment_thread);
        hs_vec_free(&stacks[thread]);
    }
done:
    free(stacks);
    free(frame_counts);
}

/* The innermost scope of a call stack. The text has the innermost frame first, so it is read from its end. */
static hs_scope_id scope_of_stack(scope_builder *b, hs_str stack) {
    const char *text = hs_name(b->profile, stack);
    hs_scope_id scope = HS_NONE;
    for (const char *end = text + strlen(text); end > text;) {
        const char *separator = memrchr(text, ';', (size_t)(end - text));
        const char *start = separator ? separator + 1 : text;
        hs_str frame = intern(b, hs_slice_between(start, end));
        scope = child_scope(b, scope, frame, false);
        end = separator ? separator : text;
    }
    return scope;
}

/* Gives each event the scope of its call stack. Only operators have times here, so a scope's time is that of
 * its outermost operators. */
static void assign_stack_scopes(scope_builder *b, hs_analysis *a, const hs_scope_id *scope_of_args) {
    hs_profile *p = b->profile;
    a->scope = hs_new_ids(p->events.rows.len);
    if (!a->scope) {
        b->failed = true;
        return;
    }
    for (hs_row row = 0; row < p->events.rows.len; row++) {
        hs_scope_id scope = scope_of_args[p->events.op_args[row]];
        a->scope[row] = scope;
        if (scope != HS_NONE && a->outer_op[row] == row)
            count_call(&p->scopes.at[scope], p->events.dur_ns[row]);
    }
}

static void build_from_call_stacks(scope_builder *b, hs_analysis *a) {
    hs_profile *p = b->profile;
    hs_scope_id *scope_of_args =
        hs_new_ids(p->op_args.len); /* For each distinct set of operator arguments. */
    if (!scope_of_args) {
        b->failed = true;
        return;
    }
    for (size_t i = 0; !b->failed && i < p->op_args.len; i++)
        scope_of_args[i] = scope_of_stack(b, p->op_args.at[i].stack);
    if (!b->failed && p->scopes.len)
        assign_stack_scopes(b, a, scope_of_args);
    free(scope_of_args);
}

bool hs_python_frames_to_scopes(hs_analysis *a) {
    assert(!a->profile->recorded && a->outer_op && !a->scope);
    scope_builder b = {.profile = a->profile};
    build_from_frame_events(&b, a);
    if (!b.failed && !a->profile->scopes.len)
        build_from_call_stacks(&b, a);
    hs_map_free(&b.children);
    return !b.failed;
}
