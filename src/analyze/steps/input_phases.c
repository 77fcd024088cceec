#include "analyze/steps/input_phases.h"

#include "analyze/attribution.h"
#include "base/stats.h"

#include <math.h>

/* A line may be noted more than once, for several models; making a batch outranks the rest. -1 if never. */
static int label_of_line(const hs_lines *notes, size_t len, const hs_scope *scope) {
    int label = -1;
    for (size_t i = 0; i < len; i++) {
        if (notes[i].file != scope->file || scope->line < notes[i].first || scope->line > notes[i].last)
            continue;
        int noted = notes[i].kind == HS_LINES_MAKE_BATCH      ? HS_FEED_MAKES
                    : notes[i].kind == HS_LINES_PREPARE_BATCH ? HS_FEED_PREPARES
                                                              : HS_FEED_NONE;
        label = noted > label ? noted : label;
    }
    return label;
}

enum { TO_MODEL = 1 << 0, TO_LOADER = 1 << 1 };

static void mark_path(const hs_profile *p, hs_scope_id id, uint8_t *marks, uint8_t mark) {
    for (; id != HS_NONE && !(marks[id] & mark); id = p->scopes.at[id].parent)
        marks[id] |= mark;
}

uint8_t *hs_feeding_labels(const hs_profile *p) {
    uint8_t *labels = hs_new(uint8_t, p->scopes.len);
    hs_lines *notes = hs_new(hs_lines, p->lines.len);
    if (!labels || !notes) {
        free(labels);
        free(notes);
        return NULL;
    }
    size_t len = 0;
    for (size_t i = 0; i < p->lines.len; i++)
        if (p->lines.at[i].kind >= HS_LINES_MAKE_BATCH && p->lines.at[i].kind <= HS_LINES_BESIDE_BATCH)
            notes[len++] = p->lines.at[i];

    /* Until the pass below overwrites it, a label says what the scope leads to. */
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind == HS_SPAN_FORWARD)
            mark_path(p, span->scope, labels, TO_MODEL);
        else if (span->kind == HS_SPAN_FETCH && span->scope != HS_NONE)
            mark_path(p, p->scopes.at[span->scope].parent, labels, TO_LOADER);
    }
    for (size_t i = 0; i < p->scopes.len; i++) {
        const hs_scope *scope = &p->scopes.at[i];
        int label = scope->kind == HS_SCOPE_LINE ? label_of_line(notes, len, scope) : -1;
        if (scope->kind == HS_SCOPE_ACTIVITY)
            label = scope->line == HS_SPAN_OVERHEAD ? HS_FEED_OVERHEAD : HS_FEED_NONE;
        else if (labels[i] == TO_LOADER)
            label = HS_FEED_WRAPS;
        else if (label > HS_FEED_NONE && labels[i] & TO_MODEL)
            label = label == HS_FEED_MAKES ? HS_FEED_MAKES_INLINE : HS_FEED_PREPARES_INLINE;
        labels[i] = label >= 0                 ? (uint8_t)label
                    : scope->parent != HS_NONE ? labels[scope->parent]
                                               : HS_FEED_NONE;
    }
    free(notes);
    return labels;
}

/* A stretch of a gap in one scope. */
typedef struct {
    size_t next; /* Segment. */
    hs_scope_id scope;
    int64_t dur_ns, end_ns;
} piece;

/* Moves to the gap's next piece that is not hotstep's own work. Begin with a zeroed one. */
static bool next_piece(const hs_profile *p, const uint8_t *labels, const hs_gap *gap, piece *at) {
    for (size_t i = at->next ? at->next : hs_segment_at(p, gap->start_ns);
         i < p->segments.len && (!i || p->segments.at[i - 1].end_ns < gap->end_ns); i++) {
        hs_segment segment = p->segments.at[i];
        if (segment.scope == HS_NONE || labels[segment.scope] == HS_FEED_OVERHEAD)
            continue;
        *at = (piece){i + 1, segment.scope, hs_segment_overlap(p, i, gap->start_ns, gap->end_ns),
                      hs_min(gap->end_ns, segment.end_ns)};
        return true;
    }
    return false;
}

double hs_feeding_remaking_share(const hs_analysis *a, const uint8_t *labels, hs_series_id id,
                                 hs_scope_id fetching) {
    int64_t python_ns = 0, total_ns = 0;
    for (const hs_gap *gap = a->steps.gaps.at; gap != hs_vec_end(&a->steps.gaps); gap++) {
        if (gap->series != id || gap->phase != HS_PHASE_PREP)
            continue;
        for (piece at = {0}; next_piece(a->profile, labels, gap, &at);) {
            const hs_cost *cost = &a->costs[at.scope];
            total_ns += at.dur_ns;
            if (at.scope != fetching && hs_feed_makes_batch(labels[at.scope]))
                python_ns += hs_scale(at.dur_ns, hs_share(cost->self_ns - cost->op_ns, cost->self_ns));
        }
    }
    return fmin(1, hs_share(python_ns, total_ns));
}

/* How the windows' gaps of one sort were spent. */
typedef struct {
    int64_t total_ns, fetch_ns, prep_ns;
} split;

static bool split_gap(hs_analysis *a, const uint8_t *labels, const hs_gap *gap, split *sum) {
    const hs_profile *p = a->profile;
    bool come_round = false; /* Until then, the line of the call is still finishing the last step. */
    for (piece at = {0}; next_piece(p, labels, gap, &at);) {
        sum->total_ns += at.dur_ns;
        hs_feed label = labels[at.scope];
        come_round |= label < HS_FEED_PREPARES_INLINE &&
                      hs_scope_nearest(p, at.scope, HS_SCOPE_ACTIVITY) == HS_NONE && gap->phase == HS_LEAD;
        sum->prep_ns +=
            come_round && (label == HS_FEED_PREPARES || label == HS_FEED_PREPARES_INLINE) ? at.dur_ns : 0;
        if (gap->phase == HS_PHASE_PREP
                ? label == HS_FEED_WRAPS
                : label == HS_FEED_MAKES || (label == HS_FEED_MAKES_INLINE && come_round)) {
            sum->fetch_ns += at.dur_ns;
            if (!hs_intervals_add(&a->steps.hand_fetches, at.end_ns - at.dur_ns, at.end_ns))
                return false;
        }
    }
    return true;
}

static int64_t move_to_fetch(hs_step *step, hs_phase from, const split *splits) {
    int64_t moved_ns = hs_scale(step->phase_ns[from], hs_share(splits[from].fetch_ns, splits[from].total_ns));
    step->phase_ns[from] -= moved_ns;
    step->phase_ns[HS_PHASE_FETCH] += moved_ns;
    return moved_ns;
}

static void share_out(hs_step *step, int64_t usual_lead_ns, const split *splits) {
    step->wrapper_ns = move_to_fetch(step, HS_PHASE_PREP, splits);
    move_to_fetch(step, HS_PHASE_LOSS, splits);
    split lead = splits[HS_LEAD];
    /* A lead far above the usual holds something that the window did not see, such as a checkpoint. */
    int64_t lead_ns = hs_min(step->lead_ns, 4 * usual_lead_ns);
    int64_t fetch_ns = hs_scale(lead_ns, hs_share(lead.fetch_ns, lead.total_ns));
    int64_t prep_ns = hs_scale(lead_ns, hs_share(lead.prep_ns, lead.total_ns));
    step->phase_ns[HS_PHASE_FETCH] += fetch_ns;
    step->phase_ns[HS_PHASE_PREP] += prep_ns;
    step->phase_ns[HS_PHASE_OTHER] += step->lead_ns - fetch_ns - prep_ns;
    step->lead_ns = 0;
}

static void share_out_series(hs_steps *steps, hs_series_id id, split *splits, int64_t *leads) {
    hs_series *series = &steps->series[id];
    series->guessed_fetch = series->hand_fed && !splits[HS_LEAD].total_ns;
    if (series->guessed_fetch)
        splits[HS_LEAD] = (split){.total_ns = 1, .fetch_ns = 1};
    size_t len = 0;
    for (size_t i = 0; series->hand_fed && i < steps->list.len; i++)
        if (steps->list.at[i].series == id && steps->list.at[i].lead_ns)
            leads[len++] = steps->list.at[i].lead_ns;
    int64_t usual_lead_ns = hs_min(hs_quantile(leads, len, 0.5), INT64_MAX / 4);
    series->guessed_fetch &= len > 0;
    for (size_t i = 0; i < steps->list.len; i++)
        if (steps->list.at[i].series == id)
            share_out(&steps->list.at[i], usual_lead_ns, splits);
}

bool hs_feeding_share_out(hs_analysis *a) {
    hs_steps *steps = &a->steps;
    int64_t unfed_majority[HS_SERIES_COUNT] = {0};
    for (size_t i = 0; i < steps->list.len; i++)
        unfed_majority[steps->list.at[i].series] += steps->list.at[i].fed ? -1 : 1;
    for (hs_series_id id = 0; id < HS_SERIES_COUNT; id++)
        steps->series[id].hand_fed = a->profile->recorded && unfed_majority[id] > 0;

    uint8_t *labels = hs_feeding_labels(a->profile);
    int64_t *leads = hs_new(int64_t, steps->list.len);
    split splits[HS_SERIES_COUNT][HS_LEAD + 1] = {0};
    bool ok = labels && leads;
    for (size_t i = 0; ok && i < steps->gaps.len; i++) {
        const hs_gap *gap = &steps->gaps.at[i];
        if (steps->series[gap->series].hand_fed == (gap->phase != HS_PHASE_PREP))
            ok = split_gap(a, labels, gap, &splits[gap->series][gap->phase]);
    }
    for (hs_series_id id = 0; ok && id < HS_SERIES_COUNT; id++)
        share_out_series(steps, id, splits[id], leads);
    free(labels);
    free(leads);
    return ok;
}
