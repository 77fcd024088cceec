/* live_status.c: reads the end of the step list, and the watchdog's latest record. */
#include "analyze/steps/live_status.h"

#include "analyze/steps/step_stats.h"

enum { RECENT_STEPS = 50 };

static hs_step_stats recent_stats(const hs_steps *steps) {
    size_t first = steps->list.len;
    for (int found = 0; first > 0 && found < RECENT_STEPS;) {
        first--;
        if (hs_step_is_timed_main(&steps->list.at[first]))
            found++;
    }
    int64_t durations_ns[RECENT_STEPS];
    hs_step_stats recent = {.count = steps->series[HS_SERIES_MAIN].count};
    hs_step_stats_summarize(steps, HS_SERIES_MAIN, first, durations_ns, &recent);
    return recent;
}

static void fill_step_trend(const hs_steps *steps, hs_live_status *status) {
    int64_t remaining = steps->series[HS_SERIES_MAIN].timed;
    int64_t steps_per_point = (remaining + HS_TREND_POINTS - 1) / HS_TREND_POINTS;
    int64_t sum_ns = 0, summed = 0;
    for (size_t i = 0; i < steps->list.len; i++) {
        if (!hs_step_is_timed_main(&steps->list.at[i]))
            continue;
        sum_ns += hs_step_dur_ns(&steps->list.at[i]);
        summed++;
        remaining--;
        if (summed == steps_per_point || !remaining) {
            assert(status->trend_len < HS_TREND_POINTS);
            status->step_trend_ns[status->trend_len++] = sum_ns / summed;
            sum_ns = 0;
            summed = 0;
        }
    }
}

/* What a hanging process is doing: the stall event or span that it is in, or else what follows
 * its last span. */
static const char *describe_hang(const hs_profile *p) {
    /* Both tables have one more entry than there are kinds, because the count of kinds stands for none. */
    static const char *const in_stall_event[HS_STALL_KINDS + 1] = {
        [HS_STALL_COMPILE] = "compilation",
        [HS_STALL_CHECKPOINT] = "a checkpoint",
        [HS_STALL_WAIT] = "a wait for other ranks",
        [HS_STALL_EXPLICIT_GC] = "garbage collection",
        [HS_STALL_EMPTY_CACHE] = "empty_cache()",
        [HS_STALL_GC] = "garbage collection",
        [HS_STALL_CAPTURE] = "the capture of a CUDA graph",
        [HS_STALL_RESTART] = "a restart",
    };
    static const char *const in_span[HS_SPAN_KINDS + 1] = {
        [HS_SPAN_FETCH] = "data fetch",
        [HS_SPAN_FORWARD] = "forward",
        [HS_SPAN_BACKWARD] = "backward",
        [HS_SPAN_OPTIMIZER] = "the optimizer",
        [HS_SPAN_ZERO_GRAD] = "the optimizer",
        [HS_SPAN_OVERHEAD] = "hotstep's own work",
        [HS_SPAN_REPLAY] = "the replay of a CUDA graph",
    };
    assert(p->hang.stall <= HS_STALL_KINDS && p->hang.span <= HS_SPAN_KINDS);
    if (in_stall_event[p->hang.stall])
        return in_stall_event[p->hang.stall];
    if (in_span[p->hang.span])
        return in_span[p->hang.span];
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

static int64_t last_progress_ns(const hs_profile *p) {
    for (size_t i = p->spans.len; i-- > 0;) {
        const hs_span *span = &p->spans.at[i];
        if (span->kind != HS_SPAN_FETCH && span->kind != HS_SPAN_ZERO_GRAD &&
            span->kind != HS_SPAN_OVERHEAD && !(span->flags & HS_SPAN_RAISED))
            return span->start_ns + span->dur_ns;
    }
    return p->started_ns;
}

hs_live_status hs_live_status_of(const hs_profile *p, const hs_steps *steps) {
    hs_live_status status = {.recent = recent_stats(steps), .last_pass_ns = last_progress_ns(p)};
    fill_step_trend(steps, &status);
    if (status.last_pass_ns != HS_UNKNOWN && p->hang.time_ns > status.last_pass_ns) {
        status.phase = describe_hang(p);
        status.file = p->hang.file ? hs_name(p, p->hang.file) : NULL;
        status.function = hs_name(p, p->hang.function);
        status.source = hs_name(p, p->hang.source);
        status.line = p->hang.line;
        status.hung_ns = p->alive_ns - status.last_pass_ns;
    }
    return status;
}
