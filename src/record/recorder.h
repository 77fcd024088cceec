/* recorder.h: what the training thread is doing, as spans in the log, and the records of its windows. It
 * knows nothing of Python. It never fails its caller: trouble shows in hs_log_failed. One thread at a time.
 * It points into itself, so it must not move. */
#pragma once

#include "record/cuda_timer.h"
#include "record/graph_retention.h"
#include "record/health_sampler.h"
#include "record/trend_triggers.h"
#include "record/window_scheduler.h"

typedef struct {
    hs_log log;
    hs_lines_tracer lines;
    hs_schedule schedule;
    hs_device_clock device;
    hs_health health;
    hs_graphs graphs;
    hs_trends trends;
    hs_activity stack[6];
    size_t depth;
    hs_episode_kind episode;
    uint32_t episode_scope;
    int64_t episode_start_ns; /* 0 outside one. */
    bool window_has_trace;
    int64_t window_epoch_ns, window_end_ns;
    uint64_t provisional; /* The record of a window that a better one would replace, or 0. */
} hs_recorder;

hs_status hs_recorder_open(hs_recorder *r, const char *path, hs_plan plan, hs_error *err);
/* In a forked child, pass `owns_log` false: the file is the parent's. */
void hs_recorder_close(hs_recorder *r, bool owns_log);

/* Whether an activity of this kind counts here. Inside another, most are just a part of that one; but an
 * optimizer may run a closure, and a compiled function may hold a whole step. */
bool hs_recorder_admits(const hs_recorder *r, hs_span_kind kind);
bool hs_recorder_is_in(const hs_recorder *r, hs_span_kind kind);
/* The activity must be admitted. */
void hs_recorder_begin(hs_recorder *r, hs_activity activity);
/* Ends the innermost activity, whose fields may have been changed meanwhile. Returns its record. */
uint64_t hs_recorder_end(hs_recorder *r, int64_t end_ns);

/* An episode inside another is a part of that one, and then this is false. */
bool hs_recorder_begin_episode(hs_recorder *r, hs_episode_kind kind, uint32_t scope);
/* Does nothing unless an episode of that kind is open. */
void hs_recorder_end_episode(hs_recorder *r, hs_episode_kind kind, int64_t end_ns);
void hs_recorder_log_episode(hs_recorder *r, hs_episode_kind kind, uint32_t scope, int64_t start_ns,
                             int64_t end_ns);

/* Whether the output of this forward pass needs watching, to learn if a backward pass reaches it. That costs
 * microseconds, so a place whose calls were all reached is trusted for as many again. */
bool hs_recorder_doubts(hs_recorder *r, const hs_activity *forward);
void hs_recorder_reached(hs_recorder *r, uint64_t record, uint32_t scope);

void hs_recorder_open_window(hs_recorder *r, hs_window_kind kind, bool has_trace);
/* Stops the clock; `end_ns` is where the window's last step ended. Returns whether it saw anything worth
 * keeping. */
bool hs_recorder_stop_window(hs_recorder *r, int64_t end_ns, bool cut);
/* `trace_bytes` is negative if the window is dropped. */
void hs_recorder_close_window(hs_recorder *r, bool cut, int64_t trace_bytes);

static inline hs_activity *hs_recorder_top(hs_recorder *r) {
    return r->depth ? &r->stack[r->depth - 1] : NULL;
}
