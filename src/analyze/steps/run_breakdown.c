#include "analyze/steps/run_breakdown.h"

typedef struct {
    const hs_profile *profile;
    hs_course course;
    hs_part part;
    int64_t since_ns;
} splitter;

/* Ends the stretch of the present part, less the episodes in it that are parts of their own. */
static void end_stretch(splitter *s, int64_t end_ns) {
    static const hs_part parts[] = {[HS_EPISODE_COMPILE] = HS_PART_COMPILATION,
                                    [HS_EPISODE_CHECKPOINT] = HS_PART_CHECKPOINTS};
    if (end_ns <= s->since_ns)
        return;
    int64_t left_ns = end_ns - s->since_ns;
    s->course.total_ns += left_ns;
    for (size_t kind = 0; kind < HS_COUNT(parts); kind++) {
        int64_t ns = hs_min(left_ns, hs_intervals_overlap(&s->profile->episodes[kind], s->since_ns, end_ns));
        s->course.part_ns[parts[kind]] += ns;
        left_ns -= ns;
    }
    s->course.part_ns[s->part] += left_ns;
    s->since_ns = end_ns;
}

static void turn_to(splitter *s, hs_part part, int64_t ns) {
    if (part != s->part)
        end_stretch(s, ns);
    s->part = part;
}

hs_course hs_course_of(const hs_profile *p, const hs_steps *steps) {
    if (!p->recorded || !p->spans.len)
        return (hs_course){0};
    splitter s = {p, .since_ns = p->started_ns == HS_UNKNOWN ? p->spans.at->start_ns : p->started_ns};
    bool begun = false; /* A script may look at a batch, or try its model, long before it trains. */
    int64_t until_ns = s.since_ns;
    for (size_t i = 0; i < p->spans.len; i++) {
        const hs_span *span = &p->spans.at[i];
        const hs_step *step = hs_step_of(steps, i);
        bool trains = step && step->series == HS_SERIES_MAIN;
        hs_part part = trains ? HS_PART_TRAINING : step ? HS_PART_VALIDATION : HS_PART_OTHER;
        if (span->kind == HS_SPAN_OVERHEAD) {
            hs_part interrupted = s.part;
            turn_to(&s, HS_PART_HOTSTEP, span->start_ns);
            turn_to(&s, interrupted, span->start_ns + span->dur_ns);
            continue;
        }
        bool is_pass = span->kind != HS_SPAN_FETCH && span->kind != HS_SPAN_ZERO_GRAD;
        bool validates_on = s.part == HS_PART_VALIDATION && (part == s.part || (begun && !is_pass));
        turn_to(&s, validates_on ? s.part : begun ? part : HS_PART_STARTUP, until_ns);
        begun |= trains && is_pass;
        turn_to(&s, begun || part == HS_PART_VALIDATION ? part : HS_PART_STARTUP, span->start_ns);
        until_ns = span->start_ns + span->dur_ns;
        s.course.trains |= span->kind == HS_SPAN_BACKWARD || span->kind == HS_SPAN_OPTIMIZER;
    }
    turn_to(&s, HS_PART_OTHER, until_ns);
    end_stretch(&s, p->alive_ns);
    if (p->started_ns == HS_UNKNOWN) {
        s.course.part_ns[HS_PART_OTHER] += s.course.part_ns[HS_PART_STARTUP];
        s.course.part_ns[HS_PART_STARTUP] = HS_UNKNOWN;
    }
    return s.course;
}
