/* printed_metrics.h: compares the results that two runs have printed, such as "val_acc: 0.93". A job computes
 * those outside its models, where nothing else is observed. Two numbers differ if they do by more than their
 * last digit, and by more than `share`. */
#pragma once

#include "base/text.h"

/* The slices point into the outputs. All are empty if nothing differs. */
typedef struct {
    hs_slice name, before, after;
} hs_printed_change;

/* Finds a metric of evaluation whose last value differs, or is missing from `after`. */
hs_printed_change hs_printed_metrics_compare(const char *before, const char *after, double share);
/* Gives the last lines, if the outputs have as many lines, and those differ in numbers alone. A line that
 * speaks of the loss, time or memory does not count. */
hs_printed_change hs_printed_last_lines_compare(const char *before, const char *after, double share);
