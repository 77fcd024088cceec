/* cpu_contention.c: sums the differences between consecutive samples of the training thread's counters. */
#include "analyze/resources/cpu_contention.h"

#include <math.h>

/* A calibration run that took more than this many times the shortest was interrupted. */
enum { MAX_CALIBRATION_RATIO = 3 };
/* A page fault costs no more than this, even in a virtual machine. Kernel time beyond it
 * has another cause. */
#define MAX_NS_PER_FAULT 5000.0

/* A window disturbs the thread, so a pair of samples with the start of a window between them is not used. */
static bool window_opens_between(const hs_profile *p, int64_t from_ns, int64_t to_ns) {
    return hs_windows_until(p, to_ns) != hs_windows_until(p, from_ns);
}

hs_thread_time hs_thread_time_of(const hs_profile *p) {
    int64_t ran_ns = 0, queued_ns = 0, wall_ns = 0;
    for (size_t i = 1; i < p->heap.len; i++) {
        const hs_resource_sample *previous = &p->heap.at[i - 1], *sample = &p->heap.at[i];
        if (window_opens_between(p, previous->time_ns, sample->time_ns))
            continue;
        ran_ns += hs_max(0, sample->ran_ns - previous->ran_ns);
        queued_ns += hs_max(0, sample->queued_ns - previous->queued_ns);
        wall_ns += sample->time_ns - previous->time_ns;
    }
    return (hs_thread_time){.ran = fmin(1, hs_share(ran_ns, wall_ns)),
                            .queued = fmin(1, hs_share(queued_ns, wall_ns))};
}

double hs_faulting_share(const hs_profile *p) {
    double kernel_ns = 0, faults = 0, wall_ns = 0;
    for (size_t i = 1; i < p->calibrations.len; i++) {
        const hs_calibration *previous = &p->calibrations.at[i - 1], *sample = &p->calibrations.at[i];
        if (window_opens_between(p, previous->time_ns, sample->time_ns) ||
            sample->kernel_ns < previous->kernel_ns)
            continue;
        kernel_ns += (double)(sample->kernel_ns - previous->kernel_ns);
        faults += sample->faults - previous->faults;
        wall_ns += (double)(sample->time_ns - previous->time_ns);
    }
    return wall_ns > 0 ? fmin(kernel_ns, faults * MAX_NS_PER_FAULT) / wall_ns : 0;
}

int64_t hs_calibration_best(const hs_profile *p) {
    if (!p->calibrations.len)
        return 0;
    int64_t min_ns = INT64_MAX;
    for (size_t i = 0; i < p->calibrations.len; i++)
        min_ns = hs_min(min_ns, p->calibrations.at[i].dur_ns);
    return min_ns;
}

double hs_calibration_mean(const hs_profile *p, int64_t from_ns, int64_t until_ns) {
    int64_t max_dur_ns = MAX_CALIBRATION_RATIO * hs_calibration_best(p);
    int64_t total_ns = 0, count = 0;
    for (size_t i = 0; i < p->calibrations.len; i++) {
        const hs_calibration *sample = &p->calibrations.at[i];
        if (sample->time_ns > from_ns && sample->time_ns <= until_ns && sample->dur_ns <= max_dur_ns) {
            total_ns += sample->dur_ns;
            count++;
        }
    }
    return hs_share(total_ns, count);
}
