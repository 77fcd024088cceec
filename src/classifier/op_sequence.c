#include "classifier/op_sequence.h"

#include "analyze/attribution.h"
#include "classifier/vocabulary.h"

enum { MOST_STEPS = 16, ENOUGH_BEATS = 50000, MOST_BEATS = 500000 };

/* A forward operator that bears a sequence number. */
typedef struct {
    int64_t number;
    size_t beat;
} bearer;

typedef struct {
    const hs_analysis *a;
    const hs_step *only;
    hs_beats *out;
    uint8_t *words;         /* For each string, its word plus one; 0 until it is asked for. */
    HS_VEC(bearer) bearers; /* Ascending. */
    uint32_t latest[HS_SERIES_COUNT], taken[HS_SERIES_COUNT];
    size_t beats[HS_SERIES_COUNT];
    bool failed;
} walker;

static uint8_t word_of(walker *w, hs_row op) {
    hs_str name = w->a->profile->events.name[op];
    if (!w->words[name])
        w->words[name] = 1 + hs_word_of(hs_name(w->a->profile, name));
    return w->words[name] - 1;
}

/* The number advances only when autograd makes a node, so the last operator to bear one made that node. */
static void note_forward(walker *w, hs_beat *beat, uint32_t number, bool may_lack_backward) {
    const bearer *last = w->bearers.len ? hs_vec_last(&w->bearers) : NULL;
    beat->kind.graph = HS_NO_NODE;
    if (last && last->number > number)
        return;
    hs_kind *maker = last && last->number < number ? &w->out->at[last->beat].kind : NULL;
    if (maker && maker->graph == HS_NO_NODE && w->out->at[last->beat].step == beat->step)
        maker->graph = may_lack_backward ? HS_NODE_USED : HS_NODE_WASTED;
    w->failed |= !hs_vec_push(&w->bearers, (bearer){number, w->out->len});
}

static void note_backward(walker *w, hs_beat *beat, uint32_t number) {
    size_t before = hs_count_until(w->bearers.at, w->bearers.len, sizeof(bearer), number);
    if (before && w->bearers.at) {
        hs_kind *maker = &w->out->at[w->bearers.at[before - 1].beat].kind;
        maker->graph = HS_NODE_USED;
        beat->kind.word = maker->word;
    }
}

static void describe_op(walker *w, hs_beat *beat) {
    const hs_profile *p = w->a->profile;
    uint32_t number = p->events.link[beat->op], window = w->a->steps.list.at[beat->step].window;
    beat->kind.word = word_of(w, beat->op);
    beat->kind.is_double = p->details.at[p->events.detail[beat->op]].precision == HS_FLOAT64;
    if (number != HS_NONE && hs_event_is_backward(w->a, beat->op))
        note_backward(w, beat, number);
    else if (number != HS_NONE)
        note_forward(w, beat, number, p->cut_off || (window != HS_NONE && p->windows.at[window].cut));
}

static void add(walker *w, hs_beat beat) {
    if (w->failed || w->out->len == MOST_BEATS)
        return;
    if (beat.op != HS_NONE)
        describe_op(w, &beat);
    bool order_matters = beat.kind.phase != HS_PHASE_BACKWARD && beat.kind.phase != HS_PHASE_OPTIMIZER;
    beat.kind.previous_word = order_matters && w->out->len ? hs_vec_last(w->out)->kind.word : HS_WORD_EDGE;
    w->beats[beat.kind.series]++;
    w->failed |= !hs_vec_push(w->out, beat);
}

static void add_stretch(walker *w, uint32_t step, hs_phase phase, hs_interval range) {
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
    hs_kind kind = {.word = HS_WORD_EDGE, .phase = phase, .series = s->series};
    int64_t now_ns = range.start_ns;
    hs_row row = (hs_row)hs_count_until(events->start_ns, events->rows.len, sizeof(int64_t), now_ns - 1);
    for (; row < events->rows.len && events->start_ns[row] < range.end_ns; row++) {
        int64_t start_ns = events->start_ns[row];
        if (a->outer_op[row] != row ||
            (events->thread[row] != a->main_thread && !hs_event_is_backward(a, row)))
            continue;
        add(w, (hs_beat){start_ns, events->dur_ns[row], hs_max(0, start_ns - now_ns), row, step, kind});
        now_ns = hs_max(now_ns, hs_event_end(events, row));
    }
    if (now_ns < range.end_ns)
        add(w, (hs_beat){range.end_ns, 0, range.end_ns - now_ns, HS_NONE, step, kind});
}

static bool is_wanted(walker *w, const hs_step *step, uint32_t index) {
    if (!step || w->only)
        return step && step == w->only;
    if (w->latest[step->series] == index)
        return true;
    bool is_seen = w->a->profile->recorded ? hs_window_shows(w->a, step->window, step->series) : step->timed;
    if (!is_seen || w->taken[step->series] == MOST_STEPS || w->beats[step->series] >= ENOUGH_BEATS)
        return false;
    w->latest[step->series] = index;
    w->taken[step->series]++;
    return true;
}

/* Cruder than the steps' own phases, and apart from them: weights and stored lessons rest on this meaning. */
static hs_phase phase_after(const hs_span *span) {
    return span->kind == HS_SPAN_FORWARD ? HS_PHASE_LOSS
           : span->kind == HS_SPAN_FETCH ? HS_PHASE_PREP
                                         : HS_PHASE_OTHER;
}

bool hs_beats_find(const hs_analysis *a, const hs_step *only, hs_beats *out) {
    const hs_span *spans = a->profile->spans.at;
    walker w = {a, only, out, hs_new(uint8_t, hs_strings_count(&a->profile->strings)),
                .latest = {HS_NONE, HS_NONE}};
    w.failed = !w.words;
    /* The time before a span is of that span's step, but for hotstep's own. */
    for (size_t i = 0, previous = 0; !w.failed && i < a->profile->spans.len; i++) {
        if (spans[i].kind == HS_SPAN_OVERHEAD)
            continue;
        uint32_t step = a->steps.of_span[i];
        if (is_wanted(&w, hs_step_of(&a->steps, i), step)) {
            for (size_t j = previous; j < i; j++)
                add_stretch(&w, step, phase_after(&spans[previous]),
                            (hs_interval){spans[j].start_ns + spans[j].dur_ns, spans[j + 1].start_ns});
            add_stretch(&w, step, hs_phase_of(&spans[i]),
                        (hs_interval){spans[i].start_ns, spans[i].start_ns + spans[i].dur_ns});
        }
        previous = i;
    }
    free(w.words);
    hs_vec_free(&w.bearers);
    return !w.failed;
}

hs_scope_id hs_beat_scope(const hs_analysis *a, const hs_beat *beat) {
    if (beat->op != HS_NONE && (beat->dur_ns >= beat->gap_ns || hs_event_is_backward(a, beat->op)))
        return hs_event_scope(a, beat->op);
    size_t segment = hs_segment_at(a->profile, beat->start_ns - beat->gap_ns / 2);
    return segment < a->profile->segments.len ? a->profile->segments.at[segment].scope : HS_NONE;
}
