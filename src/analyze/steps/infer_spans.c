/* infer_spans.c: one pass over the events, in order of time.
 *
 *   ProfilerStep#N                                   a mark at each end
 *   torch's ranges for fetch, step and zero_grad     one span each
 *   consecutive backward nodes, on any thread        one backward span
 *   operators from the first layer up to a loss      one forward span
 *
 * The last two kinds stay open and grow with each operator, until something else closes them. */
#include "analyze/steps/infer_spans.h"

#include "analyze/shapes.h"

#define NO_SPAN SIZE_MAX
#define NO_STEP INT64_MAX

typedef struct {
    hs_analysis *a;
    hs_map backward_numbers; /* The set of sequence numbers that backward nodes have. */
    bool trains;             /* The trace has a backward pass or an optimizer. */
    int64_t until_ns;        /* The end of the latest span. */
    int64_t step_end_ns;     /* The end of the current ProfilerStep, or NO_STEP. */
    /* If its kind is HS_SPAN_OPTIMIZER: the part of an optimizer's step after its closure, which is still
     * running. */
    hs_span pending_update;
    size_t open;           /* The forward or backward span that later operators may extend, or NO_SPAN. */
    uint32_t first_number; /* The first sequence number in the open forward span, or HS_NONE. */
    /* The operators of the open forward span. Kept only if the trace never trains. */
    HS_VEC(hs_row) forward_ops;
    bool guessed_steps; /* A forward span was split where its operators repeat. */
    bool failed;        /* Out of memory. */
} span_builder;

/* Spans must not overlap, so the part that lies before the end of the latest span is cut off. */
static void add_span(span_builder *b, hs_span span) {
    int64_t end_ns = hs_max(span.start_ns + span.dur_ns, b->until_ns);
    span.start_ns = hs_max(span.start_ns, b->until_ns);
    span.dur_ns = end_ns - span.start_ns;
    span.scope = HS_NONE;
    b->until_ns = end_ns;
    if (!hs_vec_push(&b->a->profile->spans, span))
        b->failed = true;
}

static bool name_contains(const span_builder *b, hs_row row, const char *part) {
    return strstr(hs_name(b->a->profile, b->a->profile->events.name[row]), part) != NULL;
}

static bool is_same_op(const hs_events *events, hs_row a, hs_row b, bool by_shape) {
    return events->name[a] == events->name[b] && (!by_shape || events->op_args[a] == events->op_args[b]);
}

/* The least p for which every operator equals the one p places before it, or `len`. This is the prefix
 * function of Knuth, Morris and Pratt: border[i] is the length of the longest proper prefix that also ends at
 * ops[i]. */
static size_t shortest_period(span_builder *b, const hs_row *ops, size_t len, bool by_shape) {
    const hs_events *events = &b->a->profile->events;
    size_t *border = hs_new(size_t, len);
    if (!border) {
        b->failed = true;
        return len;
    }
    for (size_t i = 1, matched = 0; i < len; i++) {
        while (matched && !is_same_op(events, ops[i], ops[matched], by_shape))
            matched = border[matched - 1];
        if (is_same_op(events, ops[i], ops[matched], by_shape))
            matched++;
        border[i] = matched;
    }
    size_t period = len - border[len - 1];
    free(border);
    return period;
}

/* The number of operators in one pass, if `ops` is several passes of a model; otherwise `len`. */
static size_t ops_per_pass(span_builder *b, const hs_row *ops, size_t len) {
    assert(len > 0);
    /* Shapes must repeat too, unless the model starts with an embedding: then they grow with the text. */
    bool by_shape = !name_contains(b, ops[0], "embedding");
    size_t period = shortest_period(b, ops, len, by_shape);
    assert(period > 0 && period <= len);
    /* The last pass may be incomplete, but only if the missing part has no layer. */
    size_t remainder = len % period;
    for (size_t i = remainder; remainder && i < period; i++)
        if (hs_event_is(b->a, ops[i], HS_IS_LAYER))
            return len;
    /* A period with one attention and no embedding is one layer of a transformer, not a whole pass. */
    size_t attentions = 0;
    for (size_t i = 0; i < period; i++)
        if (name_contains(b, ops[i], "attention") || name_contains(b, ops[i], "transformer"))
            attentions++;
    return by_shape && attentions == 1 ? len : period;
}

/* With no fetches or marks to divide it, an inference loop looks like one long forward pass. This replaces
 * the open forward span with one span for each repetition of its operators. */
static void split_repeated_passes(span_builder *b) {
    hs_profile *p = b->a->profile;
    const hs_row *ops = b->forward_ops.at;
    size_t len = b->forward_ops.len;
    size_t period = ops_per_pass(b, ops, len);
    if (period == len || b->failed)
        return;
    assert(b->open == p->spans.len - 1);
    if (p->spans.len > 1) {
        hs_span_kind previous = p->spans.at[p->spans.len - 2].kind;
        if (previous == HS_SPAN_FETCH || previous == HS_SPAN_MARK)
            return;
    }
    b->guessed_steps = true;
    hs_span span = *hs_vec_last(&p->spans);
    p->spans.len--;
    b->until_ns = span.start_ns;
    for (size_t first = 0; first < len; first += period) {
        size_t end = first + period < len ? first + period : len;
        span.start_ns = p->events.start_ns[ops[first]];
        span.dur_ns = hs_event_end(&p->events, ops[end - 1]) - span.start_ns;
        add_span(b, span);
    }
}

static void close_open_span(span_builder *b) {
    if (b->forward_ops.len)
        split_repeated_passes(b);
    b->forward_ops.len = 0;
    b->open = NO_SPAN;
}

static bool has_open_span(const span_builder *b, hs_span_kind kind) {
    return b->open != NO_SPAN && b->a->profile->spans.at[b->open].kind == kind;
}

/* Extends the open span to the end of an event, after opening a new span if the kind differs. Returns the
 * span, or NULL if out of memory. */
static hs_span *extend_open_span(span_builder *b, hs_row row, hs_span_kind kind) {
    hs_profile *p = b->a->profile;
    if (!has_open_span(b, kind)) {
        close_open_span(b);
        add_span(b, (hs_span){.start_ns = p->events.start_ns[row], .kind = kind, .object_id = HS_NONE});
        if (b->failed)
            return NULL;
        b->open = p->spans.len - 1;
        b->first_number = HS_NONE;
    }
    hs_span *span = &p->spans.at[b->open];
    int64_t end_ns = hs_min(hs_event_end(&p->events, row), b->step_end_ns);
    b->until_ns = hs_max(b->until_ns, end_ns);
    span->dur_ns = b->until_ns - span->start_ns;
    return span;
}

/* Handles an outermost forward operator. A layer opens a forward span, and a loss closes it. */
static void add_forward_op(span_builder *b, hs_row row) {
    const hs_profile *p = b->a->profile;
    bool is_layer = hs_event_is(b->a, row, HS_IS_LAYER);
    if (!is_layer && !has_open_span(b, HS_SPAN_FORWARD))
        return;
    if (!is_layer && hs_event_is(b->a, row, HS_IS_LOSS)) {
        close_open_span(b);
        return;
    }
    hs_span *span = extend_open_span(b, row, HS_SPAN_FORWARD);
    if (!span)
        return;
    if (!span->batch && is_layer) {
        hs_dims data = hs_data_shape(p, row);
        if (data.len > 1 && data.at[0] < UINT32_MAX)
            span->batch = (uint32_t)data.at[0];
    }
    /* The sequence number advances only when autograd makes a node, so a change shows that there
     * is a graph. */
    uint32_t number = p->events.link[row];
    if (b->first_number == HS_NONE)
        b->first_number = number;
    else if (number != HS_NONE && number != b->first_number)
        span->flags |= HS_SPAN_GRAPH;
    if (hs_map_get(&b->backward_numbers, number) != HS_NONE)
        span->used = true;
    /* If backward nodes have no numbers, boundaries.c has to infer `used`. */
    if (b->trains && !b->backward_numbers.len)
        span->flags |= HS_SPAN_NO_PROBE;
    if (!b->trains && !hs_vec_push(&b->forward_ops, row))
        b->failed = true;
}

static void add_mark(span_builder *b, int64_t ns, uint8_t flags) {
    close_open_span(b);
    add_span(b, (hs_span){.start_ns = ns, .kind = HS_SPAN_MARK, .flags = flags});
    b->step_end_ns = NO_STEP;
}

/* The end of the last backward node that starts during an optimizer's step; the step's start if there is
 * none. */
static int64_t closure_end_ns(const hs_analysis *a, hs_row optimizer_step) {
    const hs_events *events = &a->profile->events;
    int64_t step_end_ns = hs_event_end(events, optimizer_step);
    int64_t end_ns = events->start_ns[optimizer_step];
    for (hs_row row = optimizer_step + 1; row < events->rows.len && events->start_ns[row] < step_end_ns;
         row++)
        if (hs_event_is_backward(a, row))
            end_ns = hs_max(end_ns, hs_event_end(events, row));
    return end_ns;
}

static hs_span_kind kind_of_range(const hs_analysis *a, hs_row row) {
    if (hs_event_is(a, row, HS_IS_FETCH))
        return HS_SPAN_FETCH;
    return hs_event_is(a, row, HS_IS_OPTIMIZER) ? HS_SPAN_OPTIMIZER : HS_SPAN_ZERO_GRAD;
}

/* Handles torch's range around a fetch, an optimizer's step or zero_grad. */
static void add_range(span_builder *b, hs_row row) {
    const hs_events *events = &b->a->profile->events;
    hs_span span = {
        .start_ns = events->start_ns[row], .object_id = events->name[row], .kind = kind_of_range(b->a, row)};
    if (span.kind == HS_SPAN_OPTIMIZER) {
        if (b->pending_update.kind == HS_SPAN_OPTIMIZER)
            return; /* This optimizer is wrapped by the one that is pending. */
        span.start_ns = closure_end_ns(b->a, row);
    }
    span.dur_ns = hs_min(hs_event_end(events, row), b->step_end_ns) - span.start_ns;
    close_open_span(b);
    bool has_closure = span.start_ns > events->start_ns[row];
    if (has_closure)
        b->pending_update = span;
    else
        add_span(b, span);
}

/* Adds the pending update and the mark at the end of the ProfilerStep, if they are due by `now_ns`. */
static void add_due_spans(span_builder *b, int64_t now_ns) {
    if (b->pending_update.kind == HS_SPAN_OPTIMIZER && now_ns >= b->pending_update.start_ns) {
        close_open_span(b);
        add_span(b, b->pending_update);
        b->pending_update = (hs_span){0};
    }
    if (b->step_end_ns != NO_STEP && now_ns >= b->step_end_ns)
        add_mark(b, b->step_end_ns, 0);
}

static void add_event(span_builder *b, hs_row row) {
    const hs_analysis *a = b->a;
    const hs_events *events = &a->profile->events;
    int64_t start_ns = events->start_ns[row];
    add_due_spans(b, start_ns);
    bool is_outer_op = a->outer_op[row] == row;
    bool in_closed_span = b->open == NO_SPAN && start_ns < b->until_ns;
    if (is_outer_op && hs_event_is_backward(a, row)) {
        if (!in_closed_span)
            extend_open_span(b, row, HS_SPAN_BACKWARD);
        return;
    }
    if (events->thread[row] != a->main_thread)
        return;
    if (hs_event_is(a, row, HS_IS_STEP)) {
        if (b->step_end_ns != NO_STEP) /* The previous ProfilerStep overlaps this one. */
            add_mark(b, start_ns, 0);
        add_mark(b, start_ns, HS_SPAN_OPENING);
        b->step_end_ns = hs_event_end(events, row);
    } else if (hs_event_is(a, row, HS_IS_FETCH | HS_IS_OPTIMIZER | HS_IS_ZERO_GRAD) && !in_closed_span) {
        add_range(b, row);
    } else if (is_outer_op && start_ns >= b->until_ns) {
        add_forward_op(b, row);
    }
}

/* torch.profiler opens one more ProfilerStep as it stops. This drops a last step that holds nothing but
 * fetches, unless the step before it is empty too. */
static void drop_stub_step(hs_profile *p) {
    const hs_span *spans = p->spans.at;
    if (!p->spans.len || hs_vec_last(&p->spans)->kind != HS_SPAN_MARK)
        return;
    size_t first = p->spans.len - 1; /* The first span after the last step's opening mark. */
    while (first > 0 && spans[first - 1].kind == HS_SPAN_FETCH)
        first--;
    if (first > 2 && spans[first - 1].kind == HS_SPAN_MARK && spans[first - 3].kind != HS_SPAN_MARK)
        p->spans.len = first - 1;
}

/* Fills `trains` and `backward_numbers`. */
static void scan_for_training(span_builder *b) {
    const hs_events *events = &b->a->profile->events;
    for (hs_row row = 0; !b->failed && row < events->rows.len; row++) {
        bool is_backward = hs_event_is_backward(b->a, row);
        if (is_backward || hs_event_is(b->a, row, HS_IS_OPTIMIZER))
            b->trains = true;
        if (is_backward && events->link[row] != HS_NONE)
            b->failed = !hs_map_put(&b->backward_numbers, events->link[row], row);
    }
}

bool hs_infer_spans(hs_analysis *a) {
    assert(a->stage >= HS_STAGE_SCOPES && !a->profile->recorded);
    span_builder b = {.a = a, .until_ns = INT64_MIN, .step_end_ns = NO_STEP, .open = NO_SPAN};
    scan_for_training(&b);
    for (hs_row row = 0; !b.failed && row < a->profile->events.rows.len; row++)
        add_event(&b, row);
    add_due_spans(&b, INT64_MAX);
    close_open_span(&b);
    drop_stub_step(a->profile);
    hs_map_free(&b.backward_numbers);
    hs_vec_free(&b.forward_ops);
    if (b.failed)
        return false;
    if (!b.guessed_steps)
        return true;
    return hs_profile_warn(a->profile, "nothing marks the steps, so they were guessed from operators that "
                                       "repeat; identical layers may count as several");
}
