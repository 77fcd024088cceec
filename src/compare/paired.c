#include "compare/paired.h"

#include <math.h>

/* The most degrees of freedom that the stated errors are worth. They come from within a pair, and so may miss
 * some of what differs between pairs. */
#define PRIOR_DOF 4

hs_estimate hs_paired_mean(const hs_estimate *pairs, size_t len) {
    assert(len > 0);
    if (len == 1)
        return pairs[0];
    hs_running_stats values = {0};
    double stated_squares = 0, stated_dof = 0;
    for (size_t i = 0; i < len; i++) {
        hs_running_stats_add(&values, pairs[i].value);
        stated_squares += pairs[i].error * pairs[i].error;
        stated_dof += pairs[i].dof;
    }
    double stated_error = sqrt(stated_squares) / (double)len, prior_dof = fmin(stated_dof, PRIOR_DOF);
    hs_estimate mean = hs_estimate_mean(&values, 0);
    if (mean.error > stated_error)
        prior_dof *= pow(stated_error / mean.error, 2);
    return (hs_estimate){mean.value, fmax(mean.error, stated_error), mean.dof + prior_dof};
}
