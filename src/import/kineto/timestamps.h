/* timestamps.h: repairs that need the whole trace in view, and the move to absolute time. */
#pragma once

#include "profile/profile.h"

/* Where a trace's rows begin, in a profile that may already hold others. */
typedef struct {
    hs_row events, work, allocations;
    size_t refusals;
} hs_extent;

hs_extent hs_extent_of(const hs_profile *profile);
/* For the rows past `from`: drops those whose timestamp was lost, clips those that never ended, and adds
 * `base_ns`. */
void hs_times_settle(hs_profile *profile, hs_extent from, int64_t base_ns);
