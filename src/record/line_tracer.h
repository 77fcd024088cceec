/* line_tracer.h: the tree of scopes (user lines, module calls and spans) that the training thread passes
 * through, and the time spent in each during a window. A scope is logged when it is first met. Times stay in
 * memory until the window closes.
 *
 * Every line's time and hits are counted exactly. The timeline, which is used to assign operators to scopes,
 * gets a segment only for an interval long enough to hold an operator, so a pure-Python loop adds little. */
#pragma once

#include "base/map.h"
#include "log/writer.h"

/* One of the user's functions. `file` and `name` are text numbers in the log. */
typedef struct {
    uint32_t file, name, first_line;
} hs_function;

/* The history of a scope from which a model is called. */
typedef struct {
    /* Kept by the window scheduler. */
    int64_t last_step;     /* The count of training steps at the latest call. */
    uint32_t call_count;   /* Calls so far. */
    uint32_t first_window; /* The number of the first window to cover a call, or 0. */
    /* Kept by the recorder, to decide which calls need an autograd probe. */
    int64_t last_backward;      /* The count of backward passes at the latest call. */
    uint32_t recent_calls;      /* Calls made at that count. */
    uint32_t reached_calls;     /* How many of the recent calls a backward pass has reached. */
    uint32_t max_reached_calls; /* The highest that `reached_calls` has been. */
} hs_call_site;

typedef struct {
    uint32_t parent;
    uint32_t function; /* An index into `functions` for a line; HS_NONE for a module call or a span. */
    uint32_t line;     /* The line, the module's number or the span's kind. */
    uint32_t hits, calls, repeats; /* These and `self_ns` are the tally for the present window. */
    int64_t self_ns;
    hs_call_site site;
    bool has_stalled; /* A stall event has begun here. */
} hs_scope_node;

/* Zero-initialise it, and set `log`. A failed allocation makes the log fail. */
typedef struct {
    hs_log *log;
    HS_VEC(hs_function) functions;
    HS_VEC(hs_scope_node) nodes; /* Indexed by scope. */
    hs_map location_ids;         /* From a function and line to a dense id. */
    hs_map children;             /* From a parent scope and a location id to the child scope. */

    bool running;     /* A window is being timed. */
    bool no_timeline; /* The caller sets this if there will be no operators to assign. */
    HS_VEC(struct hs_open_scope) stack;
    HS_VEC(struct hs_timeline_segment) timeline;
    int64_t started_ns, last_event_ns;
    int forced_segments; /* This many more intervals get a segment, however short they are. */
} hs_line_tracer;

/* Adds a function and returns its index, or HS_NONE if out of memory. */
uint32_t hs_line_tracer_add_function(hs_line_tracer *t, hs_function function);
/* Finds or adds the scope for a line under `parent`. Returns `parent` if the tree can grow no further. */
uint32_t hs_line_tracer_scope(hs_line_tracer *t, uint32_t parent, uint32_t function, uint32_t line);

/* The call site of a scope. The pointer lasts until a scope is added. */
static inline hs_call_site *hs_line_tracer_call_site(hs_line_tracer *t, uint32_t scope) {
    assert(scope < t->nodes.len);
    return &t->nodes.at[scope].site;
}

/* Starts timing. The caller then reports each function that is running already with on_call, and calls
 * hs_line_tracer_caught_up, which drops the segments that this made. */
void hs_line_tracer_start(hs_line_tracer *t);
void hs_line_tracer_caught_up(hs_line_tracer *t);

/* Events. They do nothing unless the tracer is running. A `token` is any address that pairs an exit with its
 * entry. */

/* Enters a function. `line` is where a generator or running function resumes, or 0 for a new call. */
void hs_line_tracer_on_call(hs_line_tracer *t, const void *token, uint32_t function, uint32_t line);
/* Moves the function that was entered with `token` to a new line. */
void hs_line_tracer_on_line(hs_line_tracer *t, const void *token, uint32_t line);
/* Enters a module call or a span. `number` is the module's number or the span's kind. */
void hs_line_tracer_enter(hs_line_tracer *t, const void *token, hs_scope_kind kind, uint32_t number);
/* Leaves what was entered with `token`, and everything inside it. An unknown token is ignored. */
void hs_line_tracer_leave(hs_line_tracer *t, const void *token);

/* Stops timing. */
void hs_line_tracer_stop(hs_line_tracer *t);
/* Logs the timeline and the tallies if `keep`, and resets them either way. */
void hs_line_tracer_flush(hs_line_tracer *t, bool keep);
void hs_line_tracer_free(hs_line_tracer *t);
