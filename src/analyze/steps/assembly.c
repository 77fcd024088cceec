/* assembly.c: one pass over the spans. boundaries.c has decided which spans end a step. The time inside a
 * span goes to the phase of its kind. The phase of a gap between two spans depends on the span that follows,
 * and on how far the current batch has come:
 *
 *             fetch             forward               backward or update
 *   AWAITED --------> FETCHED ----------> FORWARDED ----------------------> LEARNED
 *
 * Each of those spans leads to its state from any other state, except that a prefetch stays in FORWARDED. The
 * end of a step returns to AWAITED.
 *
 *   gap before   | AWAITED        FETCHED   FORWARDED                    LEARNED
 *   -------------+-------------------------------------------------------------------
 *   a fetch      | other          prep      other (loss if a prefetch)   other
 *   forward      | unattributed   prep      forward                      unattributed
 *   backward     | forward        forward   loss                         loss
 *   a replay     | other          prep      other                        other
 *   anything else| other          other     other                        other
 *
 * The gap before a rollout's forward pass is `other`, since the environment runs there. Unless such a pass is
 * trained on, it is `other` too, and leads to AWAITED.
 */
#include "analyze/steps/assembly.h"

#include "analyze/steps/boundaries.h"
#include "analyze/steps/gpu_clock.h"
#include "analyze/steps/input_phases.h"
#include "analyze/steps/perturbation.h"
#include "analyze/steps/step_stats.h"

typedef enum { AWAITED, FETCHED, FORWARDED, LEARNED } batch_state;

typedef struct {
    const hs_profile *profile;
    hs_steps *steps;
    batch_state batch;
    uint32_t open_step[HS_SERIES_COUNT]; /* The index of the step that each series is in, or HS_NONE. */
    bool main_has_work; /* The open main step has a span other than a fetch, zero_grad or a mark. */
    bool seen_backward;
    hs_series_id previous_series; /* That of the previous span. */
    size_t last_evaluation;       /* The index of the latest evaluation step that has ended. */
    size_t upcoming;              /* The span that find_upcoming_kind() stopped at. */
    int64_t previous_end_ns;      /* The end of the previous span on the host's clock, or HS_UNKNOWN. */

    /* For counting samples. */
    hs_scope_id first_call[HS_SERIES_COUNT]; /* Where the open step first called a model. */
    bool samples_unknown[HS_SERIES_COUNT];   /* The open step's samples cannot be counted. */
    uint32_t loader_batch_size;              /* Of the latest fetch. */
    uint32_t pending_batches; /* Fetched but not yet forwarded. A trainer may fetch a step's batches first. */

    /* On the GPU's clock. */
    int64_t span_start_ns, span_end_ns; /* Of the current span. */
    int64_t gap_start_ns; /* The end of the previous span, moved on by hotstep's own time since. */
    size_t clock_cursor;  /* For hs_gpu_clock_ns(). */
} assembler;

/* Whether the span is one of the pieces of an optimizer's step that lie around its closure's passes. */
static bool is_around_closure(const hs_span *span) {
    return span->kind == HS_SPAN_OPTIMIZER && span->flags & HS_SPAN_PARTIAL;
}

/* Whether the span says nothing about what the time before it was spent on. */
static bool is_transparent(const hs_span *span) {
    return span->kind == HS_SPAN_ZERO_GRAD || span->kind == HS_SPAN_OVERHEAD || is_around_closure(span);
}

/* Moves `upcoming` to the first span from index `from` on that is not transparent, and returns its kind. The
 * end of the run counts as a mark. */
static hs_span_kind find_upcoming_kind(assembler *s, size_t from) {
    const hs_span *spans = s->profile->spans.at;
    size_t len = s->profile->spans.len;
    if (s->upcoming < from)
        s->upcoming = from;
    while (s->upcoming < len && is_transparent(&spans[s->upcoming]))
        s->upcoming++;
    return s->upcoming < len ? spans[s->upcoming].kind : HS_SPAN_MARK;
}

/* Whether the upcoming fetch lies between forward and backward. Such a prefetch does not end
 * the loss phase. */
static bool is_prefetch(const assembler *s) {
    const hs_span *spans = s->profile->spans.at;
    size_t len = s->profile->spans.len, next = s->upcoming + 1;
    while (next < len && spans[next].kind == HS_SPAN_ZERO_GRAD)
        next++;
    return s->batch == FORWARDED && next < len && spans[next].kind == HS_SPAN_BACKWARD;
}

/* The phase of the gap before span `index`, by the table at the top of this file. */
static hs_phase phase_before(assembler *s, size_t index) {
    switch (find_upcoming_kind(s, index)) {
    case HS_SPAN_FETCH:
        if (is_prefetch(s))
            return HS_PHASE_LOSS;
        return s->batch == FETCHED ? HS_PHASE_PREP : HS_PHASE_OTHER;
    case HS_SPAN_REPLAY: return s->batch == FETCHED ? HS_PHASE_PREP : HS_PHASE_OTHER;
    case HS_SPAN_FORWARD:
        if (s->steps->roles[s->upcoming] & HS_ROLE_ROLLOUT)
            return HS_PHASE_OTHER;
        if (s->batch == FETCHED)
            return HS_PHASE_PREP;
        return s->batch == FORWARDED ? HS_PHASE_FORWARD : HS_PHASE_UNATTRIBUTED;
    case HS_SPAN_BACKWARD:
        /* If no module was called, the model is made of plain functions and ran in this gap. */
        return s->batch == FORWARDED || s->batch == LEARNED ? HS_PHASE_LOSS : HS_PHASE_FORWARD;
    default: return HS_PHASE_OTHER;
    }
}

/* The last window that overlaps [start_ns, end_ns), or HS_NONE. */
static uint32_t window_during(const hs_profile *p, int64_t start_ns, int64_t end_ns) {
    size_t begun = hs_windows_until(p, end_ns - 1);
    return begun && p->windows.at[begun - 1].end_ns > start_ns ? (uint32_t)begun - 1 : HS_NONE;
}

/* Charges the gap before span `index` to a phase of `step`, and lists the gap for input_phases.c if a batch
 * may have been made in it. */
static bool add_gap(assembler *s, hs_step *step, size_t index) {
    hs_phase phase = phase_before(s, index);
    s->steps->phase_before_span[index] = (uint8_t)phase;
    /* The time between validation's last batch and training's next is spent on validation's metrics. */
    if (phase == HS_PHASE_OTHER && s->previous_series == HS_SERIES_EVALUATION &&
        step->series == HS_SERIES_MAIN)
        step = &s->steps->list.at[s->last_evaluation];
    int64_t gap_ns = hs_max(0, s->span_start_ns - s->gap_start_ns);
    if (phase == HS_PHASE_UNATTRIBUTED)
        step->unattributed_ns += gap_ns;
    else
        step->phase_ns[phase] += gap_ns;

    hs_gap gap = {s->previous_end_ns, s->profile->spans.at[index].start_ns, step->series, (uint8_t)phase};
    bool may_make_batch = phase == HS_PHASE_UNATTRIBUTED || phase == HS_PHASE_LOSS || phase == HS_PHASE_PREP;
    if (!may_make_batch || window_during(s->profile, gap.start_ns, gap.end_ns) == HS_NONE)
        return true;
    return hs_vec_push(&s->steps->gaps, gap);
}

/* Each batch from a DataLoader counts once, however many models it passes through. If the loop feeds the
 * model one sample at a time, the loader's batch size is used. */
static void count_loader_samples(assembler *s, hs_step *step, const hs_span *forward) {
    if (s->batch == FORWARDED || !s->pending_batches)
        return;
    bool is_one_at_a_time = forward->batch <= 1 && s->loader_batch_size;
    step->samples += is_one_at_a_time ? s->loader_batch_size : forward->batch;
    s->pending_batches--;
}

/* Without a loader, only the calls from the step's first call site count. Repeated calls with a batch of 1
 * may be a loop over samples or a loop over time, so they leave the count unknown. */
static void count_manual_samples(assembler *s, hs_step *step, const hs_span *forward) {
    if (s->seen_backward && step->series == HS_SERIES_MAIN && !forward->used)
        return;
    if (!step->samples)
        s->first_call[step->series] = forward->scope;
    if (forward->scope != s->first_call[step->series])
        return;
    if (!step->samples || s->batch != FORWARDED)
        step->samples += forward->batch;
    else if (forward->batch == 1)
        s->samples_unknown[step->series] = true;
}

/* Charges the span's own time to `step`, and moves the batch on to its next state. */
static void add_span(assembler *s, hs_step *step, const hs_span *span, uint8_t roles) {
    int64_t dur_ns = hs_max(0, s->span_end_ns - s->span_start_ns);
    step->phase_ns[hs_phase_in_role(span, roles)] += dur_ns;
    if (span->kind == HS_SPAN_REPLAY)
        step->replay_ns += dur_ns;
    step->end_ns = span->start_ns + span->dur_ns;
    if (span->kind == HS_SPAN_OPTIMIZER && span->flags & HS_SPAN_NEW_OPTIMIZER)
        step->has_new_optimizer = true;
    if (roles & HS_ROLE_ROLLOUT && !span->used) {
        s->batch = AWAITED;
    } else if (hs_span_completes(span, HS_SPAN_FETCH)) {
        step->has_fetch = true;
        s->loader_batch_size = span->batch;
        s->pending_batches++;
        s->batch = is_prefetch(s) ? FORWARDED : FETCHED;
    } else if (hs_span_completes(span, HS_SPAN_FORWARD)) {
        if (step->has_fetch)
            count_loader_samples(s, step, span);
        else
            count_manual_samples(s, step, span);
        s->batch = FORWARDED;
    } else if (span->kind == HS_SPAN_BACKWARD) {
        s->batch = LEARNED;
        s->seen_backward = true;
    } else if (span->kind == HS_SPAN_OPTIMIZER && !is_around_closure(span)) {
        s->batch = LEARNED;
    }
    if (step->series == HS_SERIES_MAIN && span->kind >= HS_SPAN_FORWARD && span->kind <= HS_SPAN_OPTIMIZER)
        s->main_has_work = true;
}

static void end_step(assembler *s, hs_step *step) {
    assert(!step->whole);
    step->whole = true;
    step->window = window_during(s->profile, step->start_ns, step->end_ns);
    if (s->samples_unknown[step->series])
        step->samples = 0;
    s->samples_unknown[step->series] = false;
    if (s->pending_batches > 1) /* A loader may stay one batch ahead of the loop, but no more. */
        s->pending_batches = 1;
    if (step->series == HS_SERIES_EVALUATION)
        s->last_evaluation = (size_t)(step - s->steps->list.at);
    else
        s->main_has_work = false;
    s->open_step[step->series] = HS_NONE;
    s->batch = AWAITED;
}

/* Adds span `index` and the gap before it to the open step of `series`, which is begun if there is none. */
static bool add_to_open_step(assembler *s, size_t index, hs_series_id series, bool ends_step) {
    if (s->open_step[series] == HS_NONE) {
        if (!hs_vec_push(&s->steps->list, (hs_step){.start_ns = s->previous_end_ns, .series = series}))
            return false;
        s->open_step[series] = (uint32_t)s->steps->list.len - 1;
    }
    s->steps->of_span[index] = s->open_step[series];
    hs_step *step = &s->steps->list.at[s->open_step[series]];
    assert(step->series == series);
    if (!add_gap(s, step, index))
        return false;
    add_span(s, step, &s->profile->spans.at[index], s->steps->roles[index]);
    if (ends_step)
        end_step(s, step);
    return true;
}

/* Whether the span is a mark that shows that what came before it was no training step: a mark that begins a
 * step, or one that follows evaluation with no training in between. */
static bool discards_main_step(const assembler *s, const hs_span *span) {
    if (span->kind != HS_SPAN_MARK)
        return false;
    return span->flags & HS_SPAN_OPENING || (s->previous_series == HS_SERIES_EVALUATION && !s->main_has_work);
}

static bool process_span(assembler *s, size_t index, uint8_t roles) {
    const hs_span *span = &s->profile->spans.at[index];
    hs_series_id series = roles & HS_ROLE_EVALUATION ? HS_SERIES_EVALUATION : HS_SERIES_MAIN;
    s->span_start_ns = hs_gpu_clock_ns(s->profile, &s->clock_cursor, span->start_ns);
    s->span_end_ns = hs_gpu_clock_ns(s->profile, &s->clock_cursor, span->start_ns + span->dur_ns);
    if (span->kind == HS_SPAN_OVERHEAD) {
        s->gap_start_ns += s->span_end_ns - s->span_start_ns;
        return true;
    }
    /* After the closure's forward pass, such a piece is the closure's own code. It is left as a gap, to get
     * the phase that it would have outside a closure. */
    if (is_around_closure(span) && s->batch == FORWARDED)
        return true;
    if (s->previous_end_ns == HS_UNKNOWN) {
        s->previous_end_ns = span->start_ns;
        s->gap_start_ns = s->span_start_ns;
    }
    if (discards_main_step(s, span)) {
        s->open_step[HS_SERIES_MAIN] = HS_NONE;
        s->main_has_work = false;
        s->batch = AWAITED;
    } else if (!add_to_open_step(s, index, series, roles & HS_ROLE_ENDS_STEP)) {
        return false;
    }
    s->previous_series = series;
    s->previous_end_ns = span->start_ns + span->dur_ns;
    s->gap_start_ns = s->span_end_ns;
    return true;
}

/* Fills `series` and `steps` of each group of windows. */
static bool count_window_steps(const hs_profile *p, hs_steps *steps) {
    typedef struct {
        int64_t of_series[HS_SERIES_COUNT];
    } step_counts;
    step_counts *counts = hs_new(step_counts, p->windows.len);
    if (!counts)
        return false;
    for (size_t i = 0; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        if (step->whole && step->window != HS_NONE)
            counts[p->windows.at[step->window].group].of_series[step->series]++;
    }
    for (size_t i = 0; i < p->windows.len; i++) {
        const int64_t *count = counts[i].of_series;
        hs_series_id series =
            count[HS_SERIES_EVALUATION] > count[HS_SERIES_MAIN] ? HS_SERIES_EVALUATION : HS_SERIES_MAIN;
        steps->windows[i].series = series;
        steps->windows[i].steps = count[series];
    }
    free(counts);
    return true;
}

/* Fills `wall_ns` of each group of windows. */
static void sum_window_times(const hs_profile *p, hs_steps *steps) {
    for (size_t i = 0; i < p->windows.len; i++) {
        const hs_window *window = &p->windows.at[i];
        assert(window->group <= i);
        steps->windows[window->group].wall_ns += window->end_ns - window->start_ns;
    }
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind != HS_SPAN_OVERHEAD)
            continue;
        uint32_t window = window_during(p, span->start_ns, span->start_ns + span->dur_ns);
        if (window != HS_NONE && span->start_ns >= p->windows.at[window].start_ns)
            steps->windows[p->windows.at[window].group].wall_ns -= span->dur_ns;
    }
}

bool hs_steps_assemble(hs_analysis *a) {
    assert(a->stage >= HS_STAGE_SCOPES && !a->steps.list.len);
    const hs_profile *p = a->profile;
    hs_steps *steps = &a->steps;
    assembler s = {
        .profile = p, .steps = steps, .open_step = {HS_NONE, HS_NONE}, .previous_end_ns = HS_UNKNOWN};
    steps->roles = hs_boundaries_find_roles(a->profile);
    steps->of_span = hs_new_ids(p->spans.len);
    steps->phase_before_span = hs_new(uint8_t, p->spans.len);
    steps->windows = hs_new(hs_window_steps, p->windows.len);
    bool ok = steps->roles && steps->of_span && steps->phase_before_span && steps->windows;
    for (size_t i = 0; ok && i < p->spans.len; i++)
        ok = process_span(&s, i, steps->roles[i]);
    if (!ok)
        return false;
    hs_perturbation_mark_steps(p, steps);
    sum_window_times(p, steps);
    return count_window_steps(p, steps) && hs_input_phases_assign(a) &&
           hs_step_stats_measure(steps, p->recorded);
}
