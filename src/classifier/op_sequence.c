/* op_sequence.c: walks the spans of the profiled steps, and lists the outermost operators in each. */
#include "classifier/op_sequence.h"

#include "analyze/attribution.h"
#include "classifier/vocabulary.h"

enum { MAX_STEPS_PER_SERIES = 16, ENOUGH_EVENTS_PER_SERIES = 50000, MAX_EVENTS = 500000 };

/* A forward operator that has an autograd sequence number. */
typedef struct {
    int64_t number;
    size_t event; /* Its index in the output. */
} numbered_op;

typedef struct {
    const hs_analysis *a;
    const hs_step *only;
    hs_op_sequence *out;
    uint8_t *words;                        /* For each string, its word plus one; 0 until it is asked for. */
    HS_VEC(numbered_op) numbered;          /* By ascending number. */
    uint32_t latest_step[HS_SERIES_COUNT]; /* The step of each series that was selected last. */
    uint32_t step_counts[HS_SERIES_COUNT];
    size_t event_counts[HS_SERIES_COUNT];
    bool failed; /* An allocation failed. */
} walker;

static uint8_t cached_word(walker *w, hs_row op) {
    hs_str name = w->a->profile->events.name[op];
    if (!w->words[name])
        w->words[name] = 1 + hs_vocabulary_word(hs_name(w->a->profile, name));
    return w->words[name] - 1;
}

/* The sequence number advances only when autograd makes a node, so of the operators that share a number, the
 * last made that node. The node counts as wasted until link_backward finds that it ran. */
static void link_forward(walker *w, hs_op_event *event, uint32_t number, bool may_lack_backward) {
    const numbered_op *last = w->numbered.len ? hs_vec_last(&w->numbered) : NULL;
    event->kind.graph = HS_NO_NODE;
    if (last && last->number > number)
        return;
    hs_op_event *maker = last && last->number < number ? &w->out->at[last->event] : NULL;
    if (maker && maker->kind.graph == HS_NO_NODE && maker->step == event->step)
        maker->kind.graph = may_lack_backward ? HS_NODE_USED : HS_NODE_WASTED;
    w->failed |= !hs_vec_push(&w->numbered, (numbered_op){number, w->out->len});
}

/* Marks the forward operator that made this backward node as used, and gives the node its word. */
static void link_backward(walker *w, hs_op_event *event, uint32_t number) {
    size_t before = hs_count_until(w->numbered.at, w->numbered.len, sizeof(numbered_op), number);
    if (before && w->numbered.at) {
        hs_op_kind *maker = &w->out->at[w->numbered.at[before - 1].event].kind;
        maker->graph = HS_NODE_USED;
        event->kind.word = maker->word;
    }
}

static void describe_op(walker *w, hs_op_event *event) {
    const hs_profile *p = w->a->profile;
    uint32_t number = p->events.link[event->op], window = w->a->steps.list.at[event->step].window;
    event->kind.word = cached_word(w, event->op);
    event->kind.is_double = p->op_args.at[p->events.op_args[event->op]].precision == HS_FLOAT64;
    if (number == HS_NONE)
        return;
    bool may_lack_backward = p->cut_off || (window != HS_NONE && p->windows.at[window].cut);
    if (hs_event_is_backward(w->a, event->op))
        link_backward(w, event, number);
    else
        link_forward(w, event, number, may_lack_backward);
}

static void add_event(walker *w, hs_op_event event) {
    if (w->failed || w->out->len == MAX_EVENTS)
        return;
    if (event.op != HS_NONE)
        describe_op(w, &event);
    bool order_matters = event.kind.phase != HS_PHASE_BACKWARD && event.kind.phase != HS_PHASE_OPTIMIZER;
    event.kind.previous_word = order_matters && w->out->len ? hs_vec_last(w->out)->kind.word : HS_WORD_EDGE;
    w->event_counts[event.kind.series]++;
    w->failed |= !hs_vec_push(w->out, event);
}

/* Adds the outermost operators that start in the profiled part of `range`, and an event for any time left. */
static void add_interval(walker *w, uint32_t step, hs_phase phase, hs_interval range) {
    const hs_analysis *a = w->a;
    const hs_events *events = &a->profile->events;
    const hs_step *s = &a->steps.list.at[step];
    if (a->profile->recorded) {
        size_t begun = hs_windows_until(a->profile, range.end_ns - 1);
        if (!begun || !hs_window_shows(a, begun - 1, s->series))
            return;
        range.start_ns = hs_max(range.start_ns, a->profile->windows.at[begun - 1].start_ns);
        range.end_ns = hs_min(range.end_ns, a->profile->windows.at[begun - 1].end_ns);
    }
    hs_op_kind kind = {.word = HS_WORD_EDGE, .phase = phase, .series = s->series};
    int64_t now_ns = range.start_ns;
    hs_row row = (hs_row)hs_count_until(events->start_ns, events->rows.len, sizeof(int64_t), now_ns - 1);
    for (; row < events->rows.len && events->start_ns[row] < range.end_ns; row++) {
        int64_t start_ns = events->start_ns[row];
        if (a->outer_op[row] != row ||
            (events->thread[row] != a->main_thread && !hs_event_is_backward(a, row)))
            continue;
        add_event(
            w, (hs_op_event){start_ns, events->dur_ns[row], hs_max(0, start_ns - now_ns), row, step, kind});
        now_ns = hs_max(now_ns, hs_event_end(events, row));
    }
    if (now_ns < range.end_ns)
        add_event(w, (hs_op_event){range.end_ns, 0, range.end_ns - now_ns, HS_NONE, step, kind});
}

/* Whether to list `step`, which may be NULL. Counts a newly selected step towards its series' limit. */
static bool select_step(walker *w, const hs_step *step, uint32_t index) {
    if (!step)
        return false;
    if (w->only)
        return step == w->only;
    if (w->latest_step[step->series] == index)
        return true;
    bool is_profiled =
        w->a->profile->recorded ? hs_window_shows(w->a, step->window, step->series) : step->timed;
    if (!is_profiled || w->step_counts[step->series] == MAX_STEPS_PER_SERIES ||
        w->event_counts[step->series] >= ENOUGH_EVENTS_PER_SERIES)
        return false;
    w->latest_step[step->series] = index;
    w->step_counts[step->series]++;
    return true;
}

/* The phase of the time after `span`. This is cruder than the analysis's phases, and must not follow changes
 * to those: the weights and stored examples depend on it. */
static hs_phase phase_after(const hs_span *span) {
    switch (span->kind) {
    case HS_SPAN_FORWARD: return HS_PHASE_LOSS;
    case HS_SPAN_FETCH: return HS_PHASE_PREP;
    default: return HS_PHASE_OTHER;
    }
}

bool hs_op_sequence_build(const hs_analysis *a, const hs_step *only, hs_op_sequence *out) {
    const hs_span *spans = a->profile->spans.at;
    walker w = {
        .a = a,
        .only = only,
        .out = out,
        .words = hs_new(uint8_t, hs_strings_count(&a->profile->strings)),
        .latest_step = {HS_NONE, HS_NONE},
    };
    w.failed = !w.words;
    /* The time between two spans belongs to the later span's step. hotstep's own spans are cut out. */
    for (size_t i = 0, previous = 0; !w.failed && i < a->profile->spans.len; i++) {
        if (spans[i].kind == HS_SPAN_OVERHEAD)
            continue;
        uint32_t step = a->steps.of_span[i];
        if (select_step(&w, hs_step_of(&a->steps, i), step)) {
            for (size_t j = previous; j < i; j++)
                add_interval(&w, step, phase_after(&spans[previous]),
                             (hs_interval){spans[j].start_ns + spans[j].dur_ns, spans[j + 1].start_ns});
            add_interval(&w, step, hs_phase_of(&spans[i]),
                         (hs_interval){spans[i].start_ns, spans[i].start_ns + spans[i].dur_ns});
        }
        previous = i;
    }
    free(w.words);
    hs_vec_free(&w.numbered);
    return !w.failed;
}

hs_scope_id hs_op_event_scope(const hs_analysis *a, const hs_op_event *event) {
    if (event->op != HS_NONE && (event->dur_ns >= event->gap_ns || hs_event_is_backward(a, event->op)))
        return hs_event_scope(a, event->op);
    size_t segment = hs_segment_at(a->profile, event->start_ns - event->gap_ns / 2);
    return segment < a->profile->segments.len ? a->profile->segments.at[segment].scope : HS_NONE;
}
