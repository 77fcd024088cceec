/* input_phases.h: the data phases of a loop that has no DataLoader, or one behind a generator. No hook sees
 * such a loop make its batch, so the time before each forward pass is shared out as it was in the window,
 * where every line is timed. */
#pragma once

#include "analyze/analysis.h"

typedef enum {
    HS_FEED_NONE,
    HS_FEED_PREPARES,
    HS_FEED_MAKES,
    HS_FEED_WRAPS, /* A generator that takes batches from a DataLoader, and works on them before the loop sees
                      them. */
    HS_FEED_PREPARES_INLINE, /* On the line of the model's call, so only until that call begins. */
    HS_FEED_MAKES_INLINE,
    HS_FEED_OVERHEAD,
} hs_feed;

static inline bool hs_feed_makes_batch(hs_feed label) {
    return label == HS_FEED_MAKES || label == HS_FEED_MAKES_INLINE;
}

/* The part that each scope plays; the caller frees them. NULL for lack of memory. */
uint8_t *hs_feeding_labels(const hs_profile *profile);
/* Empties every step's `lead_ns` into its phases. */
HS_MUST_USE bool hs_feeding_share_out(hs_analysis *a);
/* Of the windows' time between a loader and the model, the share that lines which make the model's input
 * spend outside torch. `fetching`, the line that asks the loader, is left out: it may be stopping workers. */
double hs_feeding_remaking_share(const hs_analysis *a, const uint8_t *labels, hs_series_id id,
                                 hs_scope_id fetching);
