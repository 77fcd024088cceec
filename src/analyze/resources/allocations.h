/* allocations.h: pairs each allocation with its free, and sums allocations by operator. A block is the memory
 * of one allocation. */
#pragma once

#include "analyze/analysis.h"

/* For each row of the allocations table that allocates a block, the row at which the block is gone, or
 * HS_NONE. That row is its free, or else the next allocation at the same address. In a trace without
 * addresses, a free releases the latest block of its size. Frees between two windows are not recorded, so no
 * block is followed past the end of its window. The caller frees the array. NULL if out of memory. */
hs_row *hs_allocations_find_ends(const hs_profile *p);
/* The name of the outermost operator around an allocation (the innermost is nearly always aten::empty).
 * Outside operators it is the name of the innermost event, and outside events 0. */
hs_str hs_allocating_op(const hs_analysis *a, hs_row allocation);

/* One block. */
typedef struct {
    hs_row row; /* In the allocations table. */
    int64_t bytes;
    int64_t lived_ns; /* HS_UNKNOWN if its free was not recorded. */
} hs_lifetime;

/* The blocks that one operator allocated on one device. */
typedef struct {
    hs_str op; /* 0 for blocks outside every event. */
    int device;
    int64_t blocks, bytes, largest_bytes;
    int64_t unfreed_blocks, unfreed_bytes; /* Those whose free was not recorded. */
} hs_op_allocations;

/* Zero-initialise one to start. Both lists are sorted by bytes, descending. */
typedef struct {
    HS_VEC(hs_lifetime) largest;
    HS_VEC(hs_op_allocations) by_op;
    size_t count; /* The number of all blocks, including those not kept in `largest`. */
} hs_allocation_list;

/* Fills `list` with the sums by operator and the `max_blocks` largest blocks; among blocks of equal size, the
 * earliest are kept. Needs HS_STAGE_SCOPES. False if out of memory. */
HS_MUST_USE bool hs_allocation_list_fill(const hs_analysis *a, size_t max_blocks, hs_allocation_list *list);
void hs_allocation_list_free(hs_allocation_list *list);
