/* samples.h: compares the samples that went through two sides' models. A function that returns a bool is
 * false if out of memory. All take O(n log n) time. */
#pragma once

#include "compare/trials/side_record.h"

/* Returns how many rows come before the first at which `a` and `b` differ by more than rounding. */
size_t hs_inputs_common_rows(const hs_input_rows *a, const hs_input_rows *b);
/* Returns the share of the rows that both have at which they so differ. */
double hs_inputs_differing_share(const hs_input_rows *a, const hs_input_rows *b);
/* Returns how far apart the first `rows` rows are, relative to their norms: about 1 for unrelated samples. */
double hs_inputs_distance(const hs_input_rows *a, const hs_input_rows *b, size_t rows);
/* Counts the distinct samples. */
HS_MUST_USE bool hs_inputs_count_distinct(const hs_input_rows *rows, int64_t *count);
/* Gives the Kolmogorov-Smirnov distance between the two sets of samples: that of their projections or of
 * their norms, whichever is larger. Neither may be empty. */
HS_MUST_USE bool hs_inputs_distribution_gap(const hs_input_rows *a, const hs_input_rows *b, double *gap);

/* Counts the distinct pairs of an input and an output. */
HS_MUST_USE bool hs_outputs_count_distinct(const hs_output_rows *rows, int64_t *count);

/* How far the outputs of `a` are from those of `b`, relative to how much they vary between samples. */
typedef struct {
    double first, all; /* For its first row; and the root mean square over all. */
} hs_output_gaps;

/* Finds each row's counterpart in `b`: at the same place from either end, or with the same input or output,
 * whichever is closest. So `b` may have more rows, in any order and in any batches. Neither may be empty. */
HS_MUST_USE bool hs_outputs_gaps(const hs_output_rows *a, const hs_output_rows *b, hs_output_gaps *gaps);
