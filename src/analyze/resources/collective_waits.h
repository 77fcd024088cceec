/* collective_waits.h: who waits for whom. A collective ends on all its ranks together, so the rank on which
 * it is shortest came last, and the others waited for the difference. That needs no common clock.
 *
 * The nth collective of one name and process group is taken to be the same on every rank; a series is left
 * out if the ranks disagree on its length. Memory is one entry for each collective, not one for each rank. */
#pragma once

#include "analyze/analysis.h"

typedef struct {
    int64_t collectives; /* That could be matched with other ranks. 0 if none; then the rest is unknown. */
    int64_t wait_ns;     /* How long this rank waited for others. */
    int64_t late;        /* How often it came last. */
    int64_t caused_ns;   /* How long the others waited for it, together. */
} hs_wait;

/* Zero-initialise it. */
typedef struct {
    hs_strings names;
    HS_VEC(struct hs_wait_series) series; /* Name n has series n - 1. */
    HS_VEC(struct hs_wait_total) totals;
    uint32_t ranks;
} hs_waits;

HS_MUST_USE bool hs_waits_add(hs_waits *waits, const hs_analysis *a);
/* Fills `out[i]`, which starts zeroed, for the ith rank that was added. False if a series had to be left out.
 */
bool hs_waits_settle(const hs_waits *waits, hs_wait *out);
void hs_waits_free(hs_waits *waits);
