/* window_scheduler.h: counts steps as they happen, and decides when to open a window, close it, or end the
 * job. The state is the kind of the open window, `open`:
 *
 *            a profile() block begins                     two steps have ended
 *   NONE -+-------------------------------> INITIAL -------------------------------------+-> NONE
 *         |                                    ^                                         |
 *         |                                    | the job creates its first optimizer     |
 *         |  two warm-up steps have ended      |          three steps, or a soft limit   |
 *         +-------------------------------> MAIN ----------------------------------------+
 *         |                                    ^                                         |
 *         |                                    | one step has ended                      |
 *         |  the first step was huge           |                                         |
 *         +-------------------------------> LINES_ONLY                                   |
 *         |  an unseen call site repeats                  three calls, or training       |
 *         +-------------------------------> CALL_SITE -----------------------------------+
 *         |  `requested`, at a step's end                 three steps, or a soft limit   |
 *         +-------------------------------> ON_SIGNAL -----------------------------------+
 *         |  the script starts its profiler               the script stops it            |
 *         +-------------------------------> USER_PROFILER -------------------------------+
 *
 * Any window also returns to NONE when it is cut at a hard limit, or suspended. INITIAL and LINES_ONLY
 * windows are provisional: a later window replaces them. If the user chose the window, MAIN covers the chosen
 * steps, and INITIAL, LINES_ONLY and CALL_SITE do not occur.
 *
 * The scheduler only decides. The caller acts, and reports back through hs_window_scheduler_opened and
 * hs_window_scheduler_closed. */
#pragma once

#include "log/step_cycle.h"
#include "record/line_tracer.h"
#include "record/open_span.h"

/* What the caller should do. An action that opens a window has the value of that window's kind. */
typedef enum {
    HS_ACTION_NONE,
    HS_ACTION_OPEN_LINES_ONLY = HS_WINDOW_LINES_ONLY, /* Only if the step had too many operators. */
    HS_ACTION_OPEN_CALL_SITE = HS_WINDOW_CALL_SITE,
    HS_ACTION_OPEN_MAIN = HS_WINDOW_MAIN,
    HS_ACTION_OPEN_ON_SIGNAL = HS_WINDOW_ON_SIGNAL,
    HS_ACTION_CLOSE = HS_WINDOW_USER_PROFILER + 1,
    HS_ACTION_END_JOB,
} hs_window_action;

typedef struct {
    bool user_chose_window;   /* If not, the scheduler picks the windows and ignores the next two fields. */
    int64_t window_start;     /* How many steps come before the window. */
    int64_t window_count;     /* How many steps the window covers; 0 for no window. */
    int64_t stop_after_steps; /* End the job after this many steps; 0 for never. */
    int64_t stop_after_ns;    /* End the job this long after the end of its first step; 0 for never. */
} hs_record_options;

/* Zero-initialise it, and set `options`. */
typedef struct {
    hs_record_options options;

    /* Counting steps. */
    int64_t optimizers;                         /* How many the job has created. */
    int64_t marks, cycles, backwards, forwards; /* How many of each there have been. */
    bool has_updated;                           /* An optimizer has begun an update. */
    /* Until then: how often zero_grad() has discarded new gradients, and `backwards` when it last ran. */
    int64_t discards, backwards_at_zero_grad;
    hs_step_cycle cycle;
    uint32_t previous_cycle_len; /* How many optimizers updated in the cycle before this one. */
    uint32_t first_inner_module; /* The module that begins a directly called forward(), or 0. */
    bool between_steps;          /* The latest span, zero_grad() aside, ended a step. */
    int64_t steps_ended;
    int64_t first_step_end_ns;

    /* Windows so far. */
    hs_window_kind open;
    hs_window_kind suspended; /* The kind of a window that was dropped early and should be reopened. */
    bool requested;           /* The caller sets this to get an ON_SIGNAL window. */
    uint32_t window_number;   /* The latest window's, counting from 1. */
    uint32_t call_site_windows, user_profiler_windows;
    bool main_done; /* The MAIN window, or a USER_PROFILER window in its place, has been taken. */
    bool on_gpu;    /* The caller sets this once the job uses one. */

    /* What the open window has seen. */
    int64_t seen_steps;     /* For a CALL_SITE window, the calls from `followed_site`. */
    int64_t seen_nodes;     /* Autograd nodes, which the caller counts. */
    int64_t seen_operators; /* Those in torch's profiler, which the caller counts too. */
    bool seen_work;         /* A forward pass, a backward pass or a mark. */
    uint32_t followed_site; /* The scope for which a CALL_SITE window was opened. */
} hs_window_scheduler;

/* Decides what to do before the outermost span `next` begins. */
hs_window_action hs_window_scheduler_before_span(hs_window_scheduler *s, hs_line_tracer *lines,
                                                 const hs_open_span *next);
/* Counts a span that has ended, and decides what to do. If the span ended a step, `steps_ended` goes up. */
hs_window_action hs_window_scheduler_after_span(hs_window_scheduler *s, hs_line_tracer *lines,
                                                const hs_open_span *ended);
/* Counts a span from before the process restarted, and decides nothing. */
void hs_window_scheduler_count_earlier(hs_window_scheduler *s, const hs_open_span *ended);
/* Gives the time at which a step ended, and makes that step the last if `stop_after_ns` has passed. */
void hs_window_scheduler_step_ended(hs_window_scheduler *s, int64_t end_ns);
/* Counts a new optimizer. */
void hs_window_scheduler_optimizer_created(hs_window_scheduler *s);
/* The most operators that the open window, or else the next, may hold. */
int64_t hs_window_scheduler_max_operators(const hs_window_scheduler *s);
/* Whether the open window must be cut now, in the middle of a step, before that many more operators run. */
bool hs_window_scheduler_over_hard_limit(const hs_window_scheduler *s, const hs_line_tracer *lines,
                                         int64_t coming_operators);
/* Whether the profile that the script is starting should become a window. */
bool hs_window_scheduler_wants_user_profiler(const hs_window_scheduler *s);
/* Reports that a window has been opened. */
void hs_window_scheduler_opened(hs_window_scheduler *s, hs_window_kind kind);
/* Reports that the open window is about to be closed early. If it has seen no step it will be dropped, and
 * `suspended` says which kind to reopen. */
void hs_window_scheduler_suspend(hs_window_scheduler *s);
/* Reports that the open window has been closed. Returns whether it was provisional. */
bool hs_window_scheduler_closed(hs_window_scheduler *s);
