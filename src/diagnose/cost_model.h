/* cost_model.h: turns events that the profiler saw into shares of step time, by the cost table; and says how
 * much of the host's time a GPU waits for. */
#pragma once

#include "diagnose/claim.h"

/* Fills `c->idle_shares`, which the functions below need. */
void hs_cost_measure_idle_gpu(hs_rule_context *c);
/* Returns the share that `dur_ns` of work, seen at `time_ns`, stands for if it takes as long in every step.
 */
double hs_cost_share(const hs_rule_context *c, int64_t time_ns, int64_t dur_ns);
/* Adds a host event to a claim, at that share. */
void hs_claim_host_event(hs_claim *claim, const hs_rule_context *c, hs_row row);
/* Returns how much of `share`, which the host spends on some work, the job can have lost by it. On a GPU that
 * is at most the time for which the GPU idles. Every figure from the host's clock must pass through this, or
 * through hs_gpu_clock_exposed_ns, before it is set against step time. */
double hs_cost_exposed_share(const hs_rule_context *c, double share);
/* Returns the share of an unprofiled training step in which the GPU idles or runs only collectives; 1 if that
 * is unknown. */
double hs_cost_not_computing_share(const hs_rule_context *c);
/* Returns how many steps of the main series were profiled; at least 1. */
int64_t hs_cost_profiled_steps(const hs_rule_context *c);
/* Returns the share in which the GPU idles while the host runs operators or Python. The context must have a
 * device. */
double hs_cost_host_bound_share(const hs_rule_context *c);

/* A kernel, copy or memset on the context's GPU; or, in a job without a GPU, an outermost operator. */
typedef struct {
    hs_row next;     /* Where the iteration goes on. */
    hs_row op;       /* The outermost operator; HS_NONE for a kernel that no known operator launched. */
    hs_row kernel;   /* The row among the GPU's events; HS_NONE without a GPU. */
    int64_t time_ns; /* When the host ran or launched it. */
    int64_t ns;
    double share;
} hs_compute_event;

/* Advances `event` to the next in time order; start from {0}. False when there are no more. A job on a GPU
 * whose kernels were not seen has none. */
bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *event);

static inline void hs_claim_compute_event(hs_claim *claim, const hs_rule_context *c,
                                          const hs_compute_event *event) {
    hs_claim_event(claim, c, event->time_ns, event->ns, event->share);
}
