/* paired.h: one estimate from several pairs of runs. `prove` and `diff` share it. */
#pragma once

#include "base/stats.h"

/* Combines `len` >= 1 independent estimates of one log ratio, each from a pair of runs, with its own standard
 * error. The result is their unweighted mean. Its error is the larger of what those errors and what the
 * spread between the estimates imply.
 *
 * The stated errors add a few degrees of freedom to the spread's `len` - 1, so two or three pairs that agree
 * give a useful interval. They add fewer the more the spread exceeds them, down to a plain paired t-test. One
 * estimate is returned as it is. */
hs_estimate hs_paired_mean(const hs_estimate *pairs, size_t len);
