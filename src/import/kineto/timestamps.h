/* timestamps.h: the repairs of times that need the whole trace, and the conversion to absolute time. */
#pragma once

#include "profile/profile.h"

/* The lengths of a profile's tables. Taken before a trace is read, they say where that trace's rows begin. */
typedef struct {
    hs_row events, gpu_events, allocations;
    size_t ooms;
} hs_row_counts;

hs_row_counts hs_row_counts_of(const hs_profile *profile);
/* For the rows that were added since `first`: drops those whose timestamp was lost, clips those whose end was
 * never set, and adds `base_ns` to every time, unless that could overflow. */
void hs_timestamps_finish(hs_profile *profile, hs_row_counts first, int64_t base_ns);
