/* kernel_table.h: a device's work, added up by its name, its geometry and the operator that launched it. */
#pragma once

#include "analyze/analysis.h"

typedef struct {
    hs_row first; /* Of the work. */
    hs_str op;    /* 0 if there is none. */
    int64_t calls, total_ns, least_ns, most_ns;
    /* Over the time for which the trace gives the next three, each of which is weighted by time. */
    int64_t rated_ns;
    double blocks_per_sm, occupancy;
    double filled; /* The share of the multiprocessors that had a block. */
} hs_kernel;

typedef HS_VEC(hs_kernel) hs_kernels;

/* The longest first. */
HS_MUST_USE bool hs_kernels_tally(const hs_analysis *a, hs_kernels *kernels);
