/* window_scheduler.h: counts steps as they happen, and says when to open a window, close it, or end the job.
 * It only decides; the caller acts, and reports back with hs_schedule_opened and hs_schedule_closed. */
#pragma once

#include "log/step_cycle.h"
#include "record/line_tracer.h"

/* A span in the making. */
typedef struct {
    hs_span_kind kind;
    unsigned flags;
    uint32_t scope, subject, batch;
    int64_t start_ns;
    bool learned; /* A backward pass ran inside it. */
} hs_activity;

/* A move that opens a window is that window's kind. */
typedef enum {
    HS_GO_ON,
    HS_OPEN_SCOUT = HS_WINDOW_SCOUT,
    HS_OPEN_EXTRA = HS_WINDOW_EXTRA,
    HS_OPEN_MAIN = HS_WINDOW_MAIN,
    HS_OPEN_ASKED = HS_WINDOW_ASKED,
    HS_CLOSE = HS_WINDOW_ADOPTED + 1,
    HS_END_JOB,
} hs_move;

/* Each node of autograd's graph stands for several operators, forward and backward. A window holds this many.
 */
enum { HS_MOST_NODES = 20000 };

/* Counts of steps. Without `chosen`, the recorder picks its own windows. */
typedef struct {
    bool chosen;
    int64_t window_start, window_count; /* A count of 0 is no window. */
    int64_t stop_after;                 /* 0 is never. */
    int64_t stop_after_ns;              /* Likewise; from the end of the first step. */
} hs_plan;

/* Zero-initialise it, and set `plan`. */
typedef struct {
    hs_plan plan;
    int64_t optimizers; /* How many were made. */
    int64_t marks, cycles, backwards, forwards;
    /* Before any optimizer began to update: how often gradients were cleared, and after which backward pass
     * last. */
    int64_t discards, discarded;
    bool has_updated;
    hs_cycle cycle;
    uint32_t full_cycle;  /* How many optimizers the cycle before had. */
    uint32_t first_inner; /* The module that begins a directly called forward(), or 0. */
    bool between_steps;
    int64_t ends; /* How often a step has ended. */
    int64_t first_end_ns;
    bool asked; /* For a window; the caller sets it. */

    hs_window_kind open, set_aside;
    uint32_t windows, extras, adopted;
    bool main_done, retried;

    int64_t seen_steps; /* By the open window; for an extra one, passes through `followed`. */
    int64_t seen_nodes; /* The caller counts them. */
    bool seen_work;
    uint32_t followed;
} hs_schedule;

hs_move hs_schedule_before(hs_schedule *s, const hs_lines_tracer *lines, const hs_activity *next);
hs_move hs_schedule_after(hs_schedule *s, hs_lines_tracer *lines, const hs_activity *ended);
void hs_schedule_step_ended(hs_schedule *s, int64_t end_ns);
void hs_schedule_optimizer_made(hs_schedule *s);
/* Whether the open window must be cut now, in the middle of a step. */
bool hs_schedule_spent(const hs_schedule *s, const hs_lines_tracer *lines);
/* Whether the profile that the script is starting should become a window. */
bool hs_schedule_adopts(const hs_schedule *s);
void hs_schedule_opened(hs_schedule *s, hs_window_kind kind);
/* The open window is about to be closed early. If it has seen no step, it is dropped, and `set_aside` says
 * what to open in its place. */
void hs_schedule_set_aside(hs_schedule *s);
/* Returns whether a better window is still to come. */
bool hs_schedule_closed(hs_schedule *s, bool cut, int64_t trace_bytes);
