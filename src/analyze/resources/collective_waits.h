/* collective_waits.h: which rank the others wait for in collectives. A collective ends on all its ranks at
 * the same time, so the rank on which it is shortest arrived last, and the others waited for the difference.
 * This needs no common clock.
 *
 * The collectives with one name and process group form a series, and the nth of a series is taken to be the
 * same collective on every rank. A series is left out if the ranks disagree on its length. Memory use is one
 * entry for each collective, however many ranks take part in it. */
#pragma once

#include "analyze/analysis.h"

/* The result for one rank. */
typedef struct {
    int64_t collectives; /* How many were matched with other ranks. If 0, the other fields mean nothing. */
    int64_t wait_ns;     /* How long this rank waited for others. */
    int64_t late;        /* How often it arrived last. */
    int64_t caused_ns;   /* How long the others waited for it, summed over those ranks. */
} hs_wait;

/* The collectives of the ranks added so far. Zero-initialise one to start. */
typedef struct {
    hs_strings names;                     /* Each series' name and process group. */
    HS_VEC(struct hs_wait_series) series; /* Name n has series n - 1. */
    HS_VEC(struct hs_wait_total) totals;  /* One for each rank in each series. */
    uint32_t ranks;                       /* How many have been added. */
} hs_waits;

/* Adds the next rank's collectives. The kernels of each window's first step are left out, since the ranks
 * take unequal times to start their profilers. Keeps no pointer into `a`. False if out of memory. */
HS_MUST_USE bool hs_waits_add(hs_waits *waits, const hs_analysis *a);
/* Fills `out[i]`, which must start zeroed, for the ith rank that was added. Returns false if a series was
 * left out because its lengths differ. */
bool hs_waits_finish(const hs_waits *waits, hs_wait *out);
void hs_waits_free(hs_waits *waits);
