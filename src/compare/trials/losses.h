/* losses.h: how far apart two runs' loss curves are. Distances are over the steps that both runs have, and
 * relative to the mean absolute loss of the first. NaN or Inf is infinitely far from a finite loss, and no
 * distance from another NaN or Inf. */
#pragma once

#include "base/vec.h"

/* The sampled losses of a run, in step order. */
typedef HS_VEC(double) hs_losses;

/* Returns the largest difference between the two losses of one step. */
double hs_losses_gap(const hs_losses *a, const hs_losses *b);
/* Splits both curves into ten equal parts, and returns the root mean square difference of their means. */
double hs_losses_distance(const hs_losses *a, const hs_losses *b);
/* Splits the first `len` losses into at most `parts` equal parts, and writes the mean of each to `means`.
 * Returns the number of parts. */
size_t hs_losses_means(const hs_losses *losses, size_t len, double *means, size_t parts);
