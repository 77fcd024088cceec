/* printed_results.h: compares the results that two runs have printed, such as "val_acc: 0.93". A job computes
 * those outside its models, where nothing else is observed. Two numbers differ if they do by more than their
 * last digit, and by more than `share`. */
#pragma once

#include "base/text.h"

/* All is empty if nothing differs. The name is NUL-terminated, and empty for a whole line. The other slices
 * point into the outputs. */
typedef struct {
    hs_slice name, before, after;
} hs_printed_change;

/* Finds a metric of evaluation that is missing from `after`, or whose last value differs; or any of its
 * values, if both have as many. */
hs_printed_change hs_printed_metrics_compare(const char *before, const char *after, double share);
/* The values of all such metrics. */
size_t hs_printed_metrics_count(const char *output);
/* Finds a line that differs in numbers alone, if the outputs have as many lines. Integers often echo a
 * setting, and count only in the last line. A line does not count if it speaks of the loss, time or memory,
 * or if it is not the same in `repeat`, another output of the unchanged job. */
hs_printed_change hs_printed_lines_compare(const char *before, const char *after, const char *repeat,
                                           double share);
