#include "analyze/steps/infer_spans.h"

#include "analyze/shapes.h"

typedef struct {
    hs_analysis *a;
    hs_map consumed;  /* The sequence numbers that backward nodes bear. */
    bool updates;     /* The trace has a backward pass or an optimizer. */
    int64_t until_ns; /* The end of the latest span. */
    int64_t step_end_ns;
    hs_span update; /* The rest of an optimizer's step whose closure is still running, if it has a kind. */
    bool guessed;
    size_t open;                /* The forward or backward span that later operators may extend. */
    uint32_t first_number;      /* Of the open forward span. */
    HS_VEC(hs_row) forward_ops; /* Of the open forward span, kept only where it may need splitting. */
    bool failed;
} reader;

#define NO_SPAN SIZE_MAX

static void add_span(reader *r, hs_span span) {
    int64_t end_ns = hs_max(span.start_ns + span.dur_ns, r->until_ns);
    span.start_ns = hs_max(span.start_ns, r->until_ns);
    span.dur_ns = end_ns - span.start_ns;
    span.scope = HS_NONE;
    r->until_ns = end_ns;
    r->failed |= !hs_vec_push(&r->a->profile->spans, span);
}

static bool is_named(const reader *r, hs_row row, const char *part) {
    return strstr(hs_name(r->a->profile, r->a->profile->events.name[row]), part) != NULL;
}

static bool alike(const hs_events *events, hs_row a, hs_row b, bool by_shape) {
    return events->name[a] == events->name[b] && (!by_shape || events->detail[a] == events->detail[b]);
}

/* The length of the shortest run of operators whose repeats make up all of `ops`; the last repeat may lack
 * a tail with no layer in it. `len` if there is none. Shapes must repeat too, except behind an embedding,
 * where they grow with the text. */
static size_t period_of(reader *r, const hs_row *ops, size_t len) {
    const hs_events *events = &r->a->profile->events;
    bool by_shape = !is_named(r, ops[0], "embedding");
    size_t *border = hs_new(size_t, len);
    r->failed |= !border;
    for (size_t i = 1, matched = 0; border && i < len; i++) {
        while (matched && !alike(events, ops[i], ops[matched], by_shape))
            matched = border[matched - 1];
        matched += alike(events, ops[i], ops[matched], by_shape);
        border[i] = matched;
    }
    size_t period = border ? len - border[len - 1] : len;
    free(border);
    for (size_t i = len % period; i && i < period; i++)
        if (hs_event_is(r->a, ops[i], HS_IS_LAYER))
            return len;
    /* One attention and no embedding is a transformer's layer, not its whole pass. */
    size_t attentions = 0;
    for (size_t i = 0; i < period; i++)
        attentions += is_named(r, ops[i], "attention") || is_named(r, ops[i], "transformer");
    return by_shape && attentions == 1 ? len : period;
}

/* With nothing else to divide it, an inference loop looks like one long forward pass. */
static void close_open_span(reader *r) {
    hs_profile *p = r->a->profile;
    const hs_row *ops = r->forward_ops.at;
    size_t len = r->forward_ops.len, period = len ? period_of(r, ops, len) : 0;
    bool divided = p->spans.len > 1 && (p->spans.at[p->spans.len - 2].kind == HS_SPAN_FETCH ||
                                        p->spans.at[p->spans.len - 2].kind == HS_SPAN_MARK);
    if (period < len && !divided && !r->failed) {
        r->guessed = true;
        hs_span whole = p->spans.at[--p->spans.len];
        r->until_ns = whole.start_ns;
        for (size_t first = 0; first < len; first += period) {
            whole.start_ns = p->events.start_ns[ops[first]];
            whole.dur_ns = hs_event_end(&p->events, ops[(first + period < len ? first + period : len) - 1]) -
                           whole.start_ns;
            add_span(r, whole);
        }
    }
    r->forward_ops.len = 0;
    r->open = NO_SPAN;
}

static hs_span *extend(reader *r, hs_row row, hs_span_kind kind) {
    hs_profile *p = r->a->profile;
    if (r->open == NO_SPAN || p->spans.at[r->open].kind != kind) {
        close_open_span(r);
        add_span(r, (hs_span){.start_ns = p->events.start_ns[row], .kind = kind, .subject = HS_NONE});
        if (r->failed)
            return NULL;
        r->open = p->spans.len - 1;
        r->first_number = HS_NONE;
    }
    hs_span *span = &p->spans.at[r->open];
    r->until_ns = hs_max(r->until_ns, hs_min(hs_event_end(&p->events, row), r->step_end_ns));
    span->dur_ns = r->until_ns - span->start_ns;
    return span;
}

static bool is_consumed(const reader *r, hs_row row) {
    return hs_map_get(&r->consumed, r->a->profile->events.link[row]) != HS_NONE;
}

static bool in_forward(const reader *r) {
    return r->open != NO_SPAN && r->a->profile->spans.at[r->open].kind == HS_SPAN_FORWARD;
}

static void add_forward_op(reader *r, hs_row row) {
    const hs_profile *p = r->a->profile;
    bool is_layer = hs_event_is(r->a, row, HS_IS_LAYER);
    if (hs_event_is(r->a, row, HS_IS_LOSS) && !is_layer) {
        if (in_forward(r))
            close_open_span(r);
        return;
    }
    hs_span *span = is_layer || in_forward(r) ? extend(r, row, HS_SPAN_FORWARD) : NULL;
    if (!span)
        return;
    if (!span->batch && is_layer) {
        hs_dims data = hs_data_shape(p, row);
        span->batch = data.len > 1 && data.at[0] < UINT32_MAX ? (uint32_t)data.at[0] : 0;
    }
    /* The number advances only when autograd makes a node. */
    uint32_t number = p->events.link[row];
    if (r->first_number == HS_NONE)
        r->first_number = number;
    else if (number != HS_NONE && number != r->first_number)
        span->flags |= HS_SPAN_GRAPH;
    span->used |= is_consumed(r, row);
    if (r->updates && !r->consumed.len)
        span->flags |= HS_SPAN_UNWATCHED;
    if (!r->updates)
        r->failed |= !hs_vec_push(&r->forward_ops, row);
}

static void add_mark(reader *r, int64_t ns, uint8_t flags) {
    close_open_span(r);
    add_span(r, (hs_span){.start_ns = ns, .kind = HS_SPAN_MARK, .flags = flags});
    r->step_end_ns = INT64_MAX;
}

/* Where the last backward node inside an event ends; its start if there is none. */
static int64_t closure_end(const hs_analysis *a, hs_row range) {
    const hs_events *events = &a->profile->events;
    int64_t end_ns = events->start_ns[range];
    for (hs_row row = range + 1;
         row < events->rows.len && events->start_ns[row] < hs_event_end(events, range); row++)
        if (hs_event_is_backward(a, row))
            end_ns = hs_max(end_ns, hs_event_end(events, row));
    return end_ns;
}

static void add_range(reader *r, hs_row row) {
    const hs_events *events = &r->a->profile->events;
    hs_span span = {.start_ns = events->start_ns[row], .subject = events->name[row]};
    span.kind = hs_event_is(r->a, row, HS_IS_FETCH)       ? HS_SPAN_FETCH
                : hs_event_is(r->a, row, HS_IS_OPTIMIZER) ? HS_SPAN_OPTIMIZER
                                                          : HS_SPAN_ZERO_GRAD;
    if (span.kind == HS_SPAN_OPTIMIZER && r->update.kind == HS_SPAN_OPTIMIZER)
        return; /* One optimizer that wraps another. */
    if (span.kind == HS_SPAN_OPTIMIZER)
        span.start_ns = closure_end(r->a, row);
    span.dur_ns = hs_min(hs_event_end(events, row), r->step_end_ns) - span.start_ns;
    close_open_span(r);
    if (span.start_ns > events->start_ns[row])
        r->update = span;
    else
        add_span(r, span);
}

static void catch_up(reader *r, int64_t now_ns) {
    if (r->update.kind == HS_SPAN_OPTIMIZER && now_ns >= r->update.start_ns) {
        close_open_span(r);
        add_span(r, r->update);
        r->update = (hs_span){0};
    }
    if (r->step_end_ns != INT64_MAX && now_ns >= r->step_end_ns)
        add_mark(r, r->step_end_ns, 0);
}

static void add_event(reader *r, hs_row row) {
    const hs_analysis *a = r->a;
    const hs_events *events = &a->profile->events;
    int64_t start_ns = events->start_ns[row];
    catch_up(r, start_ns);
    bool inside_range = r->open == NO_SPAN && start_ns < r->until_ns;
    if (a->outer_op[row] == row && hs_event_is_backward(a, row)) {
        if (!inside_range)
            extend(r, row, HS_SPAN_BACKWARD);
    } else if (events->thread[row] != a->main_thread) {
        return;
    } else if (hs_event_is(a, row, HS_IS_STEP)) {
        if (r->step_end_ns != INT64_MAX)
            add_mark(r, start_ns, 0);
        add_mark(r, start_ns, HS_SPAN_OPENING);
        r->step_end_ns = hs_event_end(events, row);
    } else if (hs_event_is(a, row, HS_IS_FETCH | HS_IS_OPTIMIZER | HS_IS_ZERO_GRAD) && !inside_range) {
        add_range(r, row);
    } else if (a->outer_op[row] == row && start_ns >= r->until_ns) {
        add_forward_op(r, row);
    }
}

/* The profiler opens one more step as it stops. */
static void drop_stub_step(hs_profile *p) {
    const hs_span *spans = p->spans.at;
    size_t len = p->spans.len, first = len;
    if (!len || spans[len - 1].kind != HS_SPAN_MARK)
        return;
    for (first--; first > 0 && spans[first - 1].kind == HS_SPAN_FETCH;)
        first--;
    if (first > 2 && spans[first - 1].kind == HS_SPAN_MARK && spans[first - 3].kind != HS_SPAN_MARK)
        p->spans.len = first - 1;
}

bool hs_infer_spans(hs_analysis *a) {
    const hs_events *events = &a->profile->events;
    reader r = {.a = a, .until_ns = INT64_MIN, .step_end_ns = INT64_MAX, .open = NO_SPAN};
    for (hs_row row = 0; !r.failed && row < events->rows.len; row++) {
        bool backward = hs_event_is_backward(a, row);
        r.updates |= backward || hs_event_is(a, row, HS_IS_OPTIMIZER);
        if (backward && events->link[row] != HS_NONE)
            r.failed = !hs_map_put(&r.consumed, events->link[row], row);
    }
    for (hs_row row = 0; !r.failed && row < events->rows.len; row++)
        add_event(&r, row);
    catch_up(&r, INT64_MAX);
    close_open_span(&r);
    drop_stub_step(a->profile);
    hs_map_free(&r.consumed);
    hs_vec_free(&r.forward_ops);
    return !r.failed &&
           (!r.guessed ||
            hs_profile_warn(a->profile, "nothing marks the steps, so they were guessed from operators that "
                                        "repeat; identical layers may count as several"));
}
