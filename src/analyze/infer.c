#include "analyze/infer.h"

#include "analyze/shapes.h"

typedef struct {
    hs_analysis *a;
    hs_map consumed;  /* The sequence numbers that backward nodes bear. */
    bool updates;     /* The trace has a backward pass or an optimizer. */
    int64_t until_ns; /* The end of the latest span. */
    int64_t step_end_ns;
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

/* The length of the shortest run of operators whose repeats make up all of `ops`; the last repeat may lack
 * a tail with no layer in it. `len` if there is none. */
static size_t period_of(reader *r, const hs_row *ops, size_t len) {
    const hs_str *names = r->a->profile->events.name;
    size_t *border = hs_new(size_t, len);
    r->failed |= !border;
    for (size_t i = 1, matched = 0; border && i < len; i++) {
        while (matched && names[ops[i]] != names[ops[matched]])
            matched = border[matched - 1];
        matched += names[ops[i]] == names[ops[matched]];
        border[i] = matched;
    }
    size_t period = border ? len - border[len - 1] : len;
    free(border);
    for (size_t i = len % period; i && i < period; i++)
        if (hs_event_is(r->a, ops[i], HS_IS_LAYER))
            return len;
    return period;
}

/* With nothing else to divide it, an inference loop looks like one long forward pass. */
static void close_open_span(reader *r) {
    hs_profile *p = r->a->profile;
    const hs_row *ops = r->forward_ops.at;
    size_t len = r->forward_ops.len, period = len ? period_of(r, ops, len) : 0;
    if (period < len && !r->failed) {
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

static void add_event(reader *r, hs_row row) {
    const hs_analysis *a = r->a;
    const hs_events *events = &a->profile->events;
    int64_t start_ns = events->start_ns[row];
    if (start_ns >= r->step_end_ns)
        add_mark(r, r->step_end_ns, 0);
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
        hs_span_kind kind = hs_event_is(a, row, HS_IS_FETCH)       ? HS_SPAN_FETCH
                            : hs_event_is(a, row, HS_IS_OPTIMIZER) ? HS_SPAN_OPTIMIZER
                                                                   : HS_SPAN_ZERO_GRAD;
        int64_t dur_ns = hs_min(hs_event_end(events, row), r->step_end_ns) - start_ns;
        close_open_span(r);
        add_span(
            r, (hs_span){.start_ns = start_ns, .dur_ns = dur_ns, .kind = kind, .subject = events->name[row]});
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
    if (r.step_end_ns != INT64_MAX)
        add_mark(&r, r.step_end_ns, 0);
    close_open_span(&r);
    drop_stub_step(a->profile);
    hs_map_free(&r.consumed);
    hs_vec_free(&r.forward_ops);
    return !r.failed;
}
