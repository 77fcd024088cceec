/* allocations.h: single allocations, each with its free, and their sums by operator. */
#pragma once

#include "analyze/analysis.h"

/* For each allocation, the row by which it was gone, or HS_NONE: its free, or else the next block to get its
 * address. Without addresses, a free releases the latest block of its size. Frees between two windows go
 * unseen, so no block is followed past its own. The caller frees it. NULL for lack of memory. */
hs_row *hs_block_ends(const hs_profile *p);
/* The outermost operator around an allocation, since the innermost is nearly always aten::empty. Or 0. */
hs_str hs_block_maker(const hs_analysis *a, hs_row allocation);

typedef struct {
    hs_row row;
    int64_t bytes;
    int64_t lived_ns; /* HS_UNKNOWN if it was not seen to be freed. */
} hs_lifetime;

typedef struct {
    hs_str op; /* 0 if there is none. */
    int device;
    int64_t blocks, bytes, largest_bytes;
    int64_t unfreed_blocks, unfreed_bytes;
} hs_maker;

/* Zero-initialise one to start. Both lists have the most bytes first. */
typedef struct {
    HS_VEC(hs_lifetime) largest;
    HS_VEC(hs_maker) makers;
    size_t count; /* Of all blocks. */
} hs_blocks;

/* Keeps `most` blocks; of those of one size, the earliest. */
HS_MUST_USE bool hs_blocks_tally(const hs_analysis *a, size_t most, hs_blocks *blocks);
void hs_blocks_free(hs_blocks *blocks);
