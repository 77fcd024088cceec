/* line_tracer.h: the tree of scopes that the training thread passes through, and the clock that runs over it
 * during a window. Scopes go to the log as they are first met; times wait in memory until the window closes.
 *
 * Every line is tallied exactly. The timeline, which places operators, only gets a segment for a stretch that
 * is long enough to hold one, so a pure-Python loop of any length adds little to it. */
#pragma once

#include "base/map.h"
#include "log/writer.h"

/* What a stretch that surely held an operator adds to `effort`. One that barely could have adds 1. */
enum { HS_FULL_EFFORT = 4 };

/* A function of the user's. The texts are the log's. */
typedef struct {
    uint32_t file, name, first_line;
} hs_function;

/* What the schedule and the recorder remember of a place that calls a model. */
typedef struct {
    int64_t last_update, last_backward;
    uint32_t sightings;
    uint32_t window;        /* The first one that saw it, plus 1. */
    uint32_t calls, proven; /* Since the last backward pass; and how many of those the present one reached. */
    uint32_t trusted;       /* The most that one backward pass has reached. */
} hs_site;

typedef struct {
    uint32_t parent, function, line; /* `function` is HS_NONE unless it is a line. */
    uint32_t hits, calls, repeats;
    int64_t self_ns;
    hs_site site;
    bool has_paused; /* An episode has begun here. */
} hs_node;

/* Zero-initialise it, and set `log`, which also learns of any lack of memory. */
typedef struct {
    hs_log *log;
    HS_VEC(hs_function) functions;
    HS_VEC(hs_node) nodes;
    hs_map places, children;

    bool running;
    bool no_timeline; /* There will be no operators to place. */
    HS_VEC(struct hs_open_scope) stack;
    HS_VEC(struct hs_stretch) timeline;
    int64_t started_ns, stamp_ns;
    int owed_segments; /* The next stretches get segments however short they are. */
    int64_t effort;    /* A gauge of how many operators have run. */
} hs_lines_tracer;

/* HS_NONE on failure. */
uint32_t hs_lines_function(hs_lines_tracer *t, hs_function function);
/* The scope for a line inside `parent`; `parent` itself once the tree is full. */
uint32_t hs_lines_scope(hs_lines_tracer *t, uint32_t parent, uint32_t function, uint32_t line);

/* Between these two, the caller enters the functions that are running already. */
void hs_lines_start(hs_lines_tracer *t);
void hs_lines_caught_up(hs_lines_tracer *t);
/* These do nothing unless the clock runs. A `token` pairs an exit with its entry; leaving one that was never
 * entered is harmless. `line` is where a function resumes, or 0 if it begins. */
void hs_lines_call(hs_lines_tracer *t, const void *token, uint32_t function, uint32_t line);
void hs_lines_line(hs_lines_tracer *t, const void *token, uint32_t line);
void hs_lines_enter(hs_lines_tracer *t, const void *token, hs_scope_kind kind, uint32_t number);
void hs_lines_leave(hs_lines_tracer *t, const void *token);
void hs_lines_stop(hs_lines_tracer *t);
/* Forgets what the clock measured, after logging it if `keep`. */
void hs_lines_flush(hs_lines_tracer *t, bool keep);
void hs_lines_free(hs_lines_tracer *t);
