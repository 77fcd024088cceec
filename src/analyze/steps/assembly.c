#include "analyze/steps/assembly.h"

#include "analyze/steps/boundaries.h"
#include "analyze/steps/input_phases.h"
#include "analyze/steps/perturbation.h"
#include "analyze/steps/step_stats.h"

/* How far the present batch has come. It decides what the time between two spans was spent on. */
typedef enum { AWAITED, FETCHED, FORWARDED, LEARNED } progress;

typedef struct {
    const hs_profile *profile;
    hs_steps *steps;
    uint32_t open[HS_SERIES_COUNT];          /* The step that each series is in, or HS_NONE. */
    hs_scope_id first_call[HS_SERIES_COUNT]; /* Where that step first called a model. */
    bool worked;                             /* The open main step has more in it than waiting. */
    bool trains;                             /* A backward pass has come. */
    bool uncounted[HS_SERIES_COUNT];         /* The open step's samples cannot be told. */
    hs_series_id latest;
    size_t last_evaluation; /* The latest such step that has ended. */
    progress batch;
    uint32_t loader_batch;
    uint32_t unused_batches; /* A trainer may fetch all of a step's batches first. */
    int64_t until_ns;        /* The end of the latest span. */
    /* By the device's clock: the present span's ends; and the latest one's end, plus hotstep's own time
     * since. */
    int64_t from_ns, to_ns, charged_ns;
    size_t lag;
    size_t upcoming; /* The next span that is no bookkeeping. */
} assembler;

/* The pieces of an optimizer's step around its closure's passes. */
static bool is_around_closure(const hs_span *span) {
    return span->kind == HS_SPAN_OPTIMIZER && span->flags & HS_SPAN_PARTIAL;
}

static hs_span_kind upcoming_kind(assembler *s, size_t from) {
    const hs_span *spans = s->profile->spans.at;
    size_t len = s->profile->spans.len;
    if (s->upcoming < from)
        s->upcoming = from;
    while (s->upcoming < len &&
           (spans[s->upcoming].kind == HS_SPAN_ZERO_GRAD || spans[s->upcoming].kind == HS_SPAN_OVERHEAD ||
            is_around_closure(&spans[s->upcoming])))
        s->upcoming++;
    return s->upcoming < len ? spans[s->upcoming].kind : HS_SPAN_MARK;
}

/* A fetch between forward and backward is a prefetch, and does not end the loss phase. */
static bool is_prefetch(const assembler *s) {
    size_t next = s->upcoming + 1;
    while (next < s->profile->spans.len && s->profile->spans.at[next].kind == HS_SPAN_ZERO_GRAD)
        next++;
    return s->batch == FORWARDED && next < s->profile->spans.len &&
           s->profile->spans.at[next].kind == HS_SPAN_BACKWARD;
}

static int phase_before(assembler *s, size_t index) {
    switch (upcoming_kind(s, index)) {
    case HS_SPAN_FORWARD:
        return s->batch == FETCHED ? HS_PHASE_PREP : s->batch == FORWARDED ? HS_PHASE_FORWARD : HS_LEAD;
    /* With no module call before it, the model is plain functions. */
    case HS_SPAN_BACKWARD:
        return s->batch == FORWARDED || s->batch == LEARNED ? HS_PHASE_LOSS : HS_PHASE_FORWARD;
    case HS_SPAN_FETCH:
        return is_prefetch(s) ? HS_PHASE_LOSS : s->batch == FETCHED ? HS_PHASE_PREP : HS_PHASE_OTHER;
    default: return HS_PHASE_OTHER;
    }
}

static uint32_t window_during(const hs_profile *p, int64_t start_ns, int64_t end_ns) {
    size_t begun = hs_windows_until(p, end_ns - 1);
    return begun && p->windows.at[begun - 1].end_ns > start_ns ? (uint32_t)begun - 1 : HS_NONE;
}

static bool add_gap(assembler *s, hs_step *step, size_t index) {
    int64_t end_ns = s->profile->spans.at[index].start_ns;
    int phase = phase_before(s, index);
    s->steps->before_span[index] = (uint8_t)phase;
    /* Between validation's last batch and training's next, its metrics are worked out. */
    if (phase == HS_PHASE_OTHER && s->latest == HS_SERIES_EVALUATION && step->series == HS_SERIES_MAIN)
        step = &s->steps->list.at[s->last_evaluation];
    *(phase == HS_LEAD ? &step->lead_ns : &step->phase_ns[phase]) += hs_max(0, s->from_ns - s->charged_ns);
    if ((phase != HS_LEAD && phase != HS_PHASE_LOSS && phase != HS_PHASE_PREP) ||
        window_during(s->profile, s->until_ns, end_ns) == HS_NONE)
        return true;
    return hs_vec_push(&s->steps->gaps, (hs_gap){s->until_ns, end_ns, step->series, (uint8_t)phase});
}

/* A batch counts once, however many models it passes through. A loop that feeds it one sample at a time
 * still has the loader's batch; with no loader, it cannot be told from a loop over time. */
static void count_samples(assembler *s, hs_step *step, const hs_span *forward) {
    hs_scope_id *first_call = &s->first_call[step->series];
    if (step->fed) {
        if (s->batch != FORWARDED && s->unused_batches) {
            step->samples += forward->batch <= 1 && s->loader_batch ? s->loader_batch : forward->batch;
            s->unused_batches--;
        }
        return;
    }
    if (s->trains && step->series == HS_SERIES_MAIN && !forward->used)
        return;
    if (!step->samples)
        *first_call = forward->scope;
    if (forward->scope != *first_call)
        return;
    if (!step->samples || s->batch != FORWARDED)
        step->samples += forward->batch;
    else
        s->uncounted[step->series] |= forward->batch == 1;
}

static void add_span(assembler *s, hs_step *step, const hs_span *span) {
    step->phase_ns[hs_phase_of(span)] += hs_max(0, s->to_ns - s->from_ns);
    step->end_ns = span->start_ns + span->dur_ns;
    step->renewed |= span->kind == HS_SPAN_OPTIMIZER && span->flags & HS_SPAN_RENEWED;
    if (hs_span_completes(span, HS_SPAN_FETCH)) {
        step->fed = true;
        s->loader_batch = span->batch;
        s->unused_batches++;
        s->batch = is_prefetch(s) ? FORWARDED : FETCHED;
    } else if (hs_span_completes(span, HS_SPAN_FORWARD)) {
        count_samples(s, step, span);
        s->batch = FORWARDED;
    } else if (span->kind == HS_SPAN_BACKWARD ||
               (span->kind == HS_SPAN_OPTIMIZER && !is_around_closure(span))) {
        s->batch = LEARNED;
        s->trains |= span->kind == HS_SPAN_BACKWARD;
    }
    s->worked |=
        step->series == HS_SERIES_MAIN && span->kind >= HS_SPAN_FORWARD && span->kind <= HS_SPAN_OPTIMIZER;
}

static void end_step(assembler *s, hs_step *step) {
    step->whole = true;
    if (step->series == HS_SERIES_EVALUATION)
        s->last_evaluation = (size_t)(step - s->steps->list.at);
    step->samples = s->uncounted[step->series] ? 0 : step->samples;
    s->uncounted[step->series] = false;
    s->unused_batches = s->unused_batches > 0; /* A loader may keep one batch ahead of the loop. */
    step->window = window_during(s->profile, step->start_ns, step->end_ns);
    s->open[step->series] = HS_NONE;
    s->worked &= step->series != HS_SERIES_MAIN;
    s->batch = AWAITED;
}

static bool take_span(assembler *s, size_t index, uint8_t role) {
    const hs_span *span = &s->profile->spans.at[index];
    hs_series_id series = role & HS_ROLE_EVALUATION ? HS_SERIES_EVALUATION : HS_SERIES_MAIN;
    s->from_ns = hs_device_time(s->profile, &s->lag, span->start_ns);
    s->to_ns = hs_device_time(s->profile, &s->lag, span->start_ns + span->dur_ns);
    if (span->kind == HS_SPAN_OVERHEAD) {
        s->charged_ns += s->to_ns - s->from_ns;
        return true;
    }
    if (is_around_closure(span) && s->batch == FORWARDED)
        return true; /* The closure's own code, which counts as it would outside one. */
    if (s->until_ns == HS_UNKNOWN) {
        s->until_ns = span->start_ns;
        s->charged_ns = s->from_ns;
    }
    if (span->kind == HS_SPAN_MARK &&
        (span->flags & HS_SPAN_OPENING || (s->latest == HS_SERIES_EVALUATION && !s->worked))) {
        s->open[HS_SERIES_MAIN] = HS_NONE; /* What came before this mark was no training step. */
        s->worked = false;
        s->batch = AWAITED;
    } else {
        if (s->open[series] == HS_NONE) {
            if (!hs_vec_push(&s->steps->list, (hs_step){.start_ns = s->until_ns, .series = series}))
                return false;
            s->open[series] = (uint32_t)s->steps->list.len - 1;
        }
        s->steps->of_span[index] = s->open[series];
        hs_step *step = &s->steps->list.at[s->open[series]];
        if (!add_gap(s, step, index))
            return false;
        add_span(s, step, span);
        if (role & HS_ROLE_ENDS_STEP)
            end_step(s, step);
    }
    s->latest = series;
    s->until_ns = span->start_ns + span->dur_ns;
    s->charged_ns = s->to_ns;
    return true;
}

static bool describe_windows(const hs_profile *p, hs_steps *steps) {
    int64_t (*counts)[HS_SERIES_COUNT] = calloc(p->windows.len + 1, sizeof *counts);
    steps->windows = hs_new(hs_window_steps, p->windows.len);
    bool ok = counts && steps->windows;
    for (size_t i = 0; ok && i < steps->list.len; i++)
        if (steps->list.at[i].whole && steps->list.at[i].window != HS_NONE)
            counts[p->windows.at[steps->list.at[i].window].leader][steps->list.at[i].series]++;
    for (size_t i = 0; ok && i < p->windows.len; i++) {
        hs_series_id series = counts[i][HS_SERIES_EVALUATION] > counts[i][HS_SERIES_MAIN]
                                  ? HS_SERIES_EVALUATION
                                  : HS_SERIES_MAIN;
        steps->windows[i] = (hs_window_steps){series, counts[i][series]};
        steps->windows[p->windows.at[i].leader].wall_ns +=
            p->windows.at[i].end_ns - p->windows.at[i].start_ns;
    }
    for (size_t i = 0; ok && i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        uint32_t window = span->kind == HS_SPAN_OVERHEAD
                              ? window_during(p, span->start_ns, span->start_ns + span->dur_ns)
                              : HS_NONE;
        if (window != HS_NONE && span->start_ns >= p->windows.at[window].start_ns)
            steps->windows[p->windows.at[window].leader].wall_ns -= span->dur_ns;
    }
    free(counts);
    return ok;
}

bool hs_steps_find(hs_analysis *a) {
    assembler s = {
        .profile = a->profile, .steps = &a->steps, .open = {HS_NONE, HS_NONE}, .until_ns = HS_UNKNOWN};
    uint8_t *roles = hs_span_roles(a->profile);
    a->steps.of_span = hs_new_ids(a->profile->spans.len);
    a->steps.before_span = hs_new(uint8_t, a->profile->spans.len);
    bool ok = roles && a->steps.of_span && a->steps.before_span;
    for (size_t i = 0; ok && i < a->profile->spans.len; i++)
        ok = take_span(&s, i, roles[i]);
    free(roles);
    if (ok)
        hs_episodes_charge(a->profile, &a->steps);
    return ok && describe_windows(a->profile, &a->steps) && hs_feeding_share_out(a) &&
           hs_series_measure(&a->steps, a->profile->recorded);
}
