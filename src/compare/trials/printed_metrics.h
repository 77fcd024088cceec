/* printed_metrics.h: compares the evaluation metrics that two runs have printed, such as "val_acc: 0.93". A
 * job computes those outside its models, where nothing else is observed. */
#pragma once

#include "base/text.h"

/* The slices point into the outputs. All are empty if no metric differs. */
typedef struct {
    hs_slice name, before, after;
} hs_metric_change;

/* Finds a metric whose last printed value differs by more than its last digit, and by more than `share`. */
hs_metric_change hs_printed_metrics_compare(const char *before, const char *after, double share);
