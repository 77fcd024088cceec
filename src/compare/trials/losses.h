/* losses.h: how far apart two sides' losses are, over the steps at which both have one. Distances are
 * relative to the first side's mean absolute loss, and NaN if there is no such step. NaN or Inf is infinitely
 * far from a finite loss; a step at which neither loss is finite says nothing. */
#pragma once

#include "compare/trials/side_record.h"

/* Returns the largest difference between the two losses of one step, among the first `max_steps`. */
double hs_losses_gap(const hs_side_record *a, const hs_side_record *b, size_t max_steps);
/* Returns how many steps come before the first whose losses differ by more than `share` of their size. */
size_t hs_losses_common_steps(const hs_side_record *a, const hs_side_record *b, double share);
/* Splits both curves into ten equal parts, and returns the root mean square difference of their means. */
double hs_losses_distance(const hs_side_record *a, const hs_side_record *b);
/* Splits the curve into at most `parts` equal parts, and writes the mean of each to `means`. Returns the
 * number of parts. */
size_t hs_losses_means(const hs_side_record *record, double *means, size_t parts);
