#include "record/recorder.h"

#include "base/clock.h"

hs_status hs_recorder_open(hs_recorder *r, const char *path, hs_plan plan, hs_error *err) {
    *r = (hs_recorder){.lines = {.log = &r->log},
                       .schedule = {.plan = plan},
                       .health = {.log = &r->log, .began_ns = hs_now_ns()},
                       .trends = {.log = &r->log, .began_ns = hs_now_ns()}};
    HS_TRY(hs_log_create(&r->log, path, err));
    hs_log_process(&r->log);
    return HS_OK;
}

void hs_recorder_close(hs_recorder *r, bool owns_log) {
    hs_device_clock_close(&r->device, owns_log);
    (owns_log ? hs_log_close : hs_log_abandon)(&r->log);
    hs_lines_free(&r->lines);
}

bool hs_recorder_is_in(const hs_recorder *r, hs_span_kind kind) {
    for (size_t i = 0; i < r->depth; i++)
        if (r->stack[i].kind == kind)
            return true;
    return false;
}

bool hs_recorder_admits(const hs_recorder *r, hs_span_kind kind) {
    if (!r->depth)
        return true;
    hs_span_kind top = r->stack[r->depth - 1].kind;
    if (r->depth == HS_COUNT(r->stack) || hs_recorder_is_in(r, kind))
        return false;
    return kind == HS_SPAN_OVERHEAD || top == HS_SPAN_OPTIMIZER ||
           (top == HS_SPAN_FORWARD && kind != HS_SPAN_FETCH);
}

static uint64_t log_span(hs_recorder *r, const hs_activity *a, unsigned flags, int64_t end_ns) {
    return hs_log_append(
        &r->log,
        &(hs_record){
            .type = HS_RECORD_SPAN,
            .kind = a->kind,
            .flags = (uint8_t)flags,
            .used = a->learned,
            .id = a->scope,
            .span = {a->start_ns, a->kind == HS_SPAN_MARK ? 0 : end_ns - a->start_ns, a->subject, a->batch},
        });
}

void hs_recorder_begin(hs_recorder *r, hs_activity activity) {
    hs_activity *outer = hs_recorder_top(r), *inner = &r->stack[r->depth++];
    hs_lines_enter(&r->lines, inner, HS_SCOPE_ACTIVITY, activity.kind);
    activity.start_ns = hs_now_ns();
    hs_device_clock_mark(&r->device, activity.start_ns);
    if (outer) {
        outer->learned |= activity.kind == HS_SPAN_BACKWARD;
        /* What came before a backward pass was a whole forward pass, whatever follows. */
        bool whole = outer->kind == HS_SPAN_FORWARD && activity.kind == HS_SPAN_BACKWARD;
        log_span(r, outer, outer->flags | (whole ? 0 : HS_SPAN_PARTIAL), activity.start_ns);
        outer->flags |= whole ? HS_SPAN_PARTIAL : 0;
    }
    *inner = activity;
}

uint64_t hs_recorder_end(hs_recorder *r, int64_t end_ns) {
    const hs_activity *inner = &r->stack[--r->depth];
    hs_lines_leave(&r->lines, inner);
    if (inner->kind == HS_SPAN_BACKWARD) /* What a data-parallel wrapper waits for ends with the pass. */
        hs_recorder_end_episode(r, HS_EPISODE_WAIT, end_ns);
    hs_device_clock_mark(&r->device, end_ns);
    if (r->depth)
        hs_recorder_top(r)->start_ns = end_ns;
    return log_span(r, inner, inner->flags | (r->schedule.cycle.renewed ? HS_SPAN_RENEWED : 0), end_ns);
}

bool hs_recorder_begin_episode(hs_recorder *r, hs_episode_kind kind, uint32_t scope) {
    if (r->episode_start_ns)
        return false;
    r->episode = kind;
    r->episode_scope = scope;
    r->episode_start_ns = hs_now_ns();
    hs_device_clock_mark(&r->device, r->episode_start_ns);
    return true;
}

void hs_recorder_end_episode(hs_recorder *r, hs_episode_kind kind, int64_t end_ns) {
    if (!r->episode_start_ns || r->episode != kind)
        return;
    hs_device_clock_mark(&r->device, end_ns);
    hs_recorder_log_episode(r, kind, r->episode_scope, r->episode_start_ns, end_ns);
    r->episode_start_ns = 0;
}

void hs_recorder_log_episode(hs_recorder *r, hs_episode_kind kind, uint32_t scope, int64_t start_ns,
                             int64_t end_ns) {
    hs_log_append(&r->log, &(hs_record){.type = HS_RECORD_EPISODE,
                                        .kind = kind,
                                        .id = scope + 1,
                                        .span = {start_ns, end_ns - start_ns}});
}

bool hs_recorder_doubts(hs_recorder *r, const hs_activity *forward) {
    if (forward->scope == HS_NONE)
        return true;
    hs_site *site = &r->lines.nodes.at[forward->scope].site;
    if (site->last_backward != r->schedule.backwards)
        site->calls = site->proven = 0;
    site->last_backward = r->schedule.backwards;
    site->calls += site->calls < UINT32_MAX;
    return forward->flags & HS_SPAN_EVAL_MODE || site->calls > site->trusted;
}

void hs_recorder_reached(hs_recorder *r, uint64_t record, uint32_t scope) {
    hs_log_mark_used(&r->log, record);
    hs_site *site = scope == HS_NONE ? NULL : &r->lines.nodes.at[scope].site;
    if (site && ++site->proven > site->trusted)
        site->trusted = site->proven;
}

void hs_recorder_open_window(hs_recorder *r, hs_window_kind kind, bool has_trace) {
    r->window_has_trace = has_trace;
    hs_schedule_opened(&r->schedule, kind);
    r->window_epoch_ns = hs_clock_ns(CLOCK_REALTIME) - hs_now_ns();
    hs_lines_start(&r->lines);
}

bool hs_recorder_stop_window(hs_recorder *r, int64_t end_ns, bool cut) {
    hs_lines_stop(&r->lines);
    r->window_end_ns = end_ns;
    bool stands_alone = r->schedule.open == HS_WINDOW_PRELUDE || r->schedule.open == HS_WINDOW_ADOPTED;
    return !r->schedule.set_aside && (cut || r->schedule.seen_work || stands_alone);
}

void hs_recorder_close_window(hs_recorder *r, bool cut, int64_t trace_bytes) {
    bool keep = trace_bytes >= 0, replaces = keep && (r->schedule.seen_steps || cut);
    hs_record record = {
        .type = HS_RECORD_WINDOW,
        .kind = r->schedule.open,
        .flags = (cut ? HS_WINDOW_CUT : 0) | (r->window_has_trace ? 0 : HS_WINDOW_NO_TRACE),
        .id = r->schedule.windows,
        .window = {r->lines.started_ns, r->window_end_ns, r->window_epoch_ns},
    };
    uint64_t index = keep ? hs_log_append(&r->log, &record) : 0;
    hs_lines_flush(&r->lines, keep);
    /* An extra window stands in for a main one only in a job that has nothing but forward passes. */
    if (replaces && (r->schedule.open >= HS_WINDOW_MAIN || !r->schedule.backwards)) {
        hs_log_mark_used(&r->log, r->provisional);
        r->provisional = 0;
    }
    if (hs_schedule_closed(&r->schedule, cut, trace_bytes))
        r->provisional = index;
}
