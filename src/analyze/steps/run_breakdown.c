/* run_breakdown.c: walks the spans, and cuts the process's life into intervals of one category each. */
#include "analyze/steps/run_breakdown.h"

typedef struct {
    const hs_profile *profile;
    hs_run_breakdown breakdown;
    hs_run_category category; /* Of the current interval. */
    int64_t since_ns;         /* The start of the current interval. */
    /* A training step has had a pass. A script may look at a batch, or evaluate its model,
     * long before that. */
    bool training_begun;
} breakdown_builder;

/* Charges the current interval to its category, except for the compiling, checkpoints and restarts in it. */
static void end_interval(breakdown_builder *b, int64_t end_ns) {
    static const struct {
        hs_stall_kind kind;
        hs_run_category category;
    } stalls[] = {
        {HS_STALL_COMPILE, HS_RUN_COMPILATION},
        {HS_STALL_CHECKPOINT, HS_RUN_CHECKPOINTS},
        {HS_STALL_RESTART, HS_RUN_STARTUP},
    };
    if (end_ns <= b->since_ns)
        return;
    int64_t remaining_ns = end_ns - b->since_ns;
    b->breakdown.total_ns += remaining_ns;
    for (size_t i = 0; i < HS_COUNT(stalls); i++) {
        int64_t overlap_ns =
            hs_intervals_overlap(&b->profile->stall_intervals[stalls[i].kind], b->since_ns, end_ns);
        int64_t charged_ns = hs_min(remaining_ns, overlap_ns);
        b->breakdown.category_ns[stalls[i].category] += charged_ns;
        remaining_ns -= charged_ns;
    }
    b->breakdown.category_ns[b->category] += remaining_ns;
    b->since_ns = end_ns;
}

/* Lets the time from `ns` on count as `category`. */
static void switch_category(breakdown_builder *b, hs_run_category category, int64_t ns) {
    if (category != b->category)
        end_interval(b, ns);
    b->category = category;
}

static hs_run_category category_of_step(const hs_step *step) {
    if (!step)
        return HS_RUN_OTHER;
    return step->series == HS_SERIES_MAIN ? HS_RUN_TRAINING : HS_RUN_VALIDATION;
}

/* Adds a span of `category`, and the gap before it, which began at `gap_start_ns`. */
static void add_span(breakdown_builder *b, const hs_span *span, hs_run_category category,
                     int64_t gap_start_ns) {
    bool is_pass = span->kind != HS_SPAN_FETCH && span->kind != HS_SPAN_ZERO_GRAD;
    /* The gap between validation and training's next fetch is spent on validation's metrics. */
    bool gap_is_validation = b->category == HS_RUN_VALIDATION &&
                             (category == HS_RUN_VALIDATION || (b->training_begun && !is_pass));
    if (!gap_is_validation)
        switch_category(b, b->training_begun ? category : HS_RUN_STARTUP, gap_start_ns);

    if (category == HS_RUN_TRAINING && is_pass)
        b->training_begun = true;
    bool is_startup = !b->training_begun && category != HS_RUN_VALIDATION;
    switch_category(b, is_startup ? HS_RUN_STARTUP : category, span->start_ns);
    if (span->kind == HS_SPAN_BACKWARD || span->kind == HS_SPAN_OPTIMIZER)
        b->breakdown.trains = true;
}

hs_run_breakdown hs_run_breakdown_of(const hs_profile *p, const hs_steps *steps) {
    if (!p->recorded || !p->spans.len)
        return (hs_run_breakdown){0};
    bool knows_start = p->started_ns != HS_UNKNOWN;
    breakdown_builder b = {.profile = p,
                           .category = HS_RUN_STARTUP,
                           .since_ns = knows_start ? p->started_ns : p->spans.at[0].start_ns};
    int64_t previous_end_ns = b.since_ns;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        int64_t end_ns = span->start_ns + span->dur_ns;
        if (span->kind == HS_SPAN_OVERHEAD) {
            hs_run_category interrupted = b.category;
            switch_category(&b, HS_RUN_HOTSTEP, span->start_ns);
            switch_category(&b, interrupted, end_ns);
        } else {
            add_span(&b, span, category_of_step(hs_step_of(steps, i)), previous_end_ns);
            previous_end_ns = end_ns;
        }
    }
    switch_category(&b, HS_RUN_OTHER, previous_end_ns);
    end_interval(&b, p->alive_ns);
    if (!knows_start) {
        b.breakdown.category_ns[HS_RUN_OTHER] += b.breakdown.category_ns[HS_RUN_STARTUP];
        b.breakdown.category_ns[HS_RUN_STARTUP] = HS_UNKNOWN;
    }
    return b.breakdown;
}
