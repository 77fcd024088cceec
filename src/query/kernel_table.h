/* kernel_table.h: kernels, copies and memsets, grouped by name, launch configuration
 * and launching operator. */
#pragma once

#include "analyze/analysis.h"

typedef struct {
    hs_row first; /* The group's first GPU event, which gives its name and launch configuration. */
    hs_str op;    /* The name of the operator or annotation that launched it, or 0. */
    int64_t calls, total_ns, min_ns, max_ns;
    /* The time of the calls for which the trace gives occupancy figures. The next three fields are means over
     * those calls, weighted by time. */
    int64_t rated_ns;
    double blocks_per_sm;
    double occupancy; /* The trace's estimate, from 0 to 1. */
    double filled;    /* The share of the multiprocessors that had a block. */
} hs_kernel;

typedef HS_VEC(hs_kernel) hs_kernels;

/* Fills the empty `kernels`, sorted by total time, descending. The caller frees it. False if
 * out of memory. */
HS_MUST_USE bool hs_kernel_table_fill(const hs_analysis *a, hs_kernels *kernels);
