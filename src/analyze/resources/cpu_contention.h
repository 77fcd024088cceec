/* cpu_contention.h: how the machine treated the training thread: whether it had a core, and how fast that
 * core was. */
#pragma once

#include "profile/profile.h"

/* Shares of the time in steps; both are 0 if they are unknown. */
typedef struct {
    double ran, queued;
} hs_thread_time;

hs_thread_time hs_thread_time_of(const hs_profile *profile);

/* The share of that time which went on page faults, at most. */
double hs_faulting_share(const hs_profile *profile);

/* What record/cpu_calibration.h took, at best and in the mean between two times. 0 if it was never timed
 * then. */
int64_t hs_yardstick_best(const hs_profile *profile);
double hs_yardstick_mean(const hs_profile *profile, int64_t from_ns, int64_t until_ns);
