/* line_sums.h: sums the cost table's cells by source line, or by a library's function. Every cost by line
 * that hotstep shows or acts on comes from here. */
#pragma once

#include "analyze/analysis.h"
#include "base/text.h"

typedef struct {
    /* The scope or library frame through which the line or function took longest. The other is HS_NONE. */
    hs_stack at;
    hs_str file, function;
    uint32_t line; /* For a function, its first. */
    int64_t
        self_ns; /* A user's line includes the library code under it; a package's function, that of torch. */
    int64_t total_ns;                   /* With all that it calls. Recursion counts once. */
    int64_t activity_ns[HS_ACTIVITIES]; /* These and `work_ns` are parts of `self_ns`. */
    int64_t work_ns[HS_WORKS];
} hs_line_sum;

/* Zero-initialise it. */
typedef struct {
    HS_VEC(hs_line_sum) rows; /* The largest `self_ns` first. */
    hs_map index;             /* From hs_key(file, line) to a row. */
} hs_line_sums;

/* Each of these fills empty sums, and is false if out of memory. `cell_ns` says how much of each cell to
 * count; NULL counts all. It may be any weight, a negative one too. */
HS_MUST_USE bool hs_sum_by_line(const hs_analysis *a, const int64_t *cell_ns, hs_line_sums *sums);
/* Sums imports, and the functions of installed packages. With `with_torch`, also all other library frames. */
HS_MUST_USE bool hs_sum_by_library_function(const hs_analysis *a, const int64_t *cell_ns, bool with_torch,
                                            hs_line_sums *sums);
/* Sums the lines that a loader's sampled worker ran, or those of all loaders if `loader` is 0. `*busy_ns`
 * gets all of that worker's time but its waits for a request. Without samples, its traced batches count. */
HS_MUST_USE bool hs_sum_workers_by_line(const hs_profile *profile, uint32_t loader, hs_line_sums *sums,
                                        int64_t *busy_ns);
/* Adds to `cell_ns` `factor` times what each cell took of the host's time during `time`: by the stack
 * samples, or without any by the windows. */
void hs_cost_add_between(const hs_analysis *a, hs_interval time, double factor, int64_t *cell_ns);
/* Whether a worker's samples are of its wait for the next request. */
bool hs_worker_is_idle(const hs_profile *profile, const hs_worker_cost *cost, hs_run_state state);
/* The row of that line or function, or NULL. */
const hs_line_sum *hs_line_sums_find(const hs_line_sums *sums, hs_str file, uint32_t line);
/* Of the rows whose total is at least `min_ns`, the one with the smallest; of equals, the callee. Or NULL. */
const hs_line_sum *hs_line_sums_innermost(const hs_line_sums *sums, int64_t min_ns);
void hs_line_sums_free(hs_line_sums *sums);

/* Appends a library function's name, as "Trainer.train() in transformers/trainer.py" or "importing numpy". */
void hs_format_library_frame(hs_text *out, const hs_profile *profile, uint32_t index);
