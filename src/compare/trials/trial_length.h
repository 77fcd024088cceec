/* trial_length.h: how much of a job a trial must run, to time it fairly and to reach the part that is mended.
 */
#pragma once

#include "analyze/analysis.h"

enum { HS_LEAST_STEPS = 8 };
/* The batches that a worker makes before they are asked for, unless its loader says otherwise. */
enum { HS_BATCHES_AHEAD = 2 };

typedef struct {
    int64_t end_ns;
    int64_t spent_ns;  /* In steps until then, as it would be without a window. */
    int64_t passes;    /* Over the data, that are done. */
    bool begins_round; /* It follows an evaluation; or, in a job that has none, begins a pass. */
} hs_milestone;

/* The way that one rank of a diagnosed run went. Zero-initialise it. */
typedef struct {
    HS_VEC(hs_milestone) steps;
    int64_t started_ns, alive_ns;
    int64_t workers;
    double evaluation_share;
    bool is_whole; /* The job came to its own end. The caller sets it. */
} hs_route;

typedef struct {
    int64_t steps;
    int64_t wall_ns; /* That the process took to get there. */
    bool is_whole;
    bool has_rounds;
} hs_stretch;

HS_MUST_USE bool hs_route_trace(hs_route *route, const hs_analysis *a);
/* The route must have a step. See hs_remedy for `passes` and `until_ns`. */
hs_stretch hs_stretch_of(const hs_route *route, int64_t passes, int64_t until_ns);
