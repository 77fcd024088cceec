/* overhead.h: finds where the time goes that is neither the model's own arithmetic nor explained by a
 * finding. The hotspot rule words what is found here. */
#pragma once

#include "diagnose/claim.h"

/* The lines `first` to `last` of a file, with all that they call; or with `is_self`, with only the library
 * code that they call. File 0 stands for time without any line of the user's. */
typedef struct {
    hs_str file;
    uint32_t first, last;
    bool is_self;
} hs_code_range;

/* A line, loop or call. */
typedef struct {
    hs_code_range range;
    hs_scope_id scope;  /* The line; in a loop, its costliest. HS_NONE if it is none of the user's. */
    uint32_t frame;     /* The function of a package that holds most of it, or HS_NONE. */
    bool is_only_frame; /* The line runs the model too, so that only this function is meant. */
    int64_t ns, frame_ns;
} hs_overhead;

/* Zero-initialise it. The arrays have an entry for each cell of the cost table. */
typedef struct {
    const hs_rule_context *c;
    int64_t *all_ns;      /* The time that shares are of: all after start-up, as if no step were profiled. */
    int64_t *overhead_ns; /* The part of that which is still to be found. */
    int64_t *found_ns;    /* The part that was found last. */
    int64_t total_ns;     /* The sum of `all_ns`. */
} hs_overhead_search;

/* Each of these is false if out of memory. Free the search either way. */
HS_MUST_USE bool hs_overhead_search_start(hs_overhead_search *s, const hs_rule_context *c);
/* Finds the largest that is left, and takes it out of the search. Its `ns` is 0 if there is none, or if it is
 * spread over a library. */
HS_MUST_USE bool hs_overhead_search_next(hs_overhead_search *s, hs_overhead *found);
void hs_overhead_search_free(hs_overhead_search *s);
