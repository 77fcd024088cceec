/* cpu_contention.h: how much of the time the training thread had a core, and how fast that core was. The data
 * are samples that the recorder takes at the ends of steps, so a bare trace has none. */
#pragma once

#include "profile/profile.h"

/* Shares of the wall time in steps, from 0 to 1. Both are 0 if they are unknown. */
typedef struct {
    double ran;    /* The thread was on a core. */
    double queued; /* It was runnable, and waited for a core. */
} hs_thread_time;

hs_thread_time hs_thread_time_of(const hs_profile *profile);

/* An upper bound on the share of the wall time in steps that the thread spent on page faults. */
double hs_faulting_share(const hs_profile *profile);

/* The shortest time of the calibration benchmark (record/cpu_calibration.h), or 0 if it never ran. */
int64_t hs_calibration_best(const hs_profile *profile);
/* Its mean time in nanoseconds over the runs in (from_ns, until_ns] that were not interrupted, or 0 if there
 * are none. */
double hs_calibration_mean(const hs_profile *profile, int64_t from_ns, int64_t until_ns);
