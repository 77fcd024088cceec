#include "analyze/steps/live_status.h"

#include "analyze/steps/step_stats.h"

enum { RECENT_STEPS = 50 };

static bool counts(const hs_step *step) {
    return step->timed && step->series == HS_SERIES_MAIN;
}

static hs_series recent_steps(const hs_steps *steps) {
    size_t first = steps->list.len;
    for (int found = 0; first && found < RECENT_STEPS;)
        found += counts(&steps->list.at[--first]);
    int64_t durations[RECENT_STEPS];
    hs_series recent = {.count = steps->series[HS_SERIES_MAIN].count};
    hs_series_average(steps, HS_SERIES_MAIN, first, durations, &recent);
    return recent;
}

static void trace_trend(const hs_steps *steps, hs_pulse *pulse) {
    int64_t timed = steps->series[HS_SERIES_MAIN].timed,
            each = (timed + HS_TREND_POINTS - 1) / HS_TREND_POINTS;
    int64_t sum_ns = 0, summed = 0;
    for (size_t i = 0; i < steps->list.len; i++) {
        if (!counts(&steps->list.at[i]))
            continue;
        sum_ns += hs_step_dur_ns(&steps->list.at[i]);
        summed++;
        if (!--timed || summed == each) {
            pulse->step_trend_ns[pulse->trend_len++] = sum_ns / summed;
            sum_ns = summed = 0;
        }
    }
}

static const char *stalled_phase(const hs_profile *p) {
    static const char *const in_episode[HS_EPISODE_KINDS + 1] = {
        "compilation", "a checkpoint", "a wait for other ranks",
        [HS_EPISODE_ASKED_COLLECTION] = "garbage collection", "empty_cache()"};
    static const char *const in_span[HS_SPAN_KINDS + 1] = {
        "data fetch", "forward", "backward", "the optimizer", "the optimizer", NULL, "hotstep's own work"};
    if (in_episode[p->stall.episode] || in_span[p->stall.span])
        return in_episode[p->stall.episode] ? in_episode[p->stall.episode] : in_span[p->stall.span];
    for (size_t i = p->spans.len; i-- > 0;) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind == HS_SPAN_FETCH && !(span->flags & HS_SPAN_RAISED))
            return "data prep";
        if (span->kind == HS_SPAN_FORWARD && span->flags & HS_SPAN_GRAPH)
            return "the loss";
        if (span->kind != HS_SPAN_ZERO_GRAD && span->kind != HS_SPAN_OVERHEAD)
            return "other code";
    }
    return "start-up";
}

hs_pulse hs_pulse_of(const hs_profile *p, const hs_steps *steps) {
    hs_pulse pulse = {.recent = recent_steps(steps), .last_pass_ns = p->started_ns};
    trace_trend(steps, &pulse);
    for (size_t i = p->spans.len; i-- > 0;) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind != HS_SPAN_FETCH && span->kind != HS_SPAN_ZERO_GRAD &&
            span->kind != HS_SPAN_OVERHEAD && !(span->flags & HS_SPAN_RAISED)) {
            pulse.last_pass_ns = span->start_ns + span->dur_ns;
            break;
        }
    }
    if (pulse.last_pass_ns != HS_UNKNOWN && p->stall.time_ns > pulse.last_pass_ns) {
        pulse.phase = stalled_phase(p);
        pulse.file = p->stall.file ? hs_name(p, p->stall.file) : NULL;
        pulse.function = hs_name(p, p->stall.function);
        pulse.source = hs_name(p, p->stall.source);
        pulse.line = p->stall.line;
        pulse.stalled_ns = p->alive_ns - pulse.last_pass_ns;
    }
    return pulse;
}
