/* cost_model.h: turns time that the profiler saw into shares of the whole run. A recording profiles only a
 * few windows of steps, and the profiler slows those down, so their times must be scaled and corrected. A
 * trace counts as one window that covers the run. */
#pragma once

#include "diagnose/context.h"

/* Allocates and fills `c->window_weights`, and fills `c->idle_shares`, which the functions below need. False
 * if out of memory. */
HS_MUST_USE bool hs_cost_weigh_windows(hs_rule_context *c);
/* Returns the share of the run that `dur_ns` of an operator or a kernel, begun at `start_ns`, stands for. */
double hs_cost_share(const hs_rule_context *c, int64_t start_ns, int64_t dur_ns);
/* Returns how much of `share` of the run, which the host spends on some work, the job can have lost by it. On
 * a GPU that is at most the time for which the GPU idles. Every figure from the host's clock must pass
 * through this, or through hs_gpu_clock_exposed_ns, before it is set against the run's time. */
double hs_cost_exposed_share(const hs_rule_context *c, double share);
/* Returns the share of an unprofiled training step in which the GPU idles or runs only collectives; 1 if that
 * is unknown. */
double hs_cost_not_computing_share(const hs_rule_context *c);
/* Returns the window's time over the usual time of as many steps, from 1 to 2; or 1 if there is nothing to
 * compare it with. */
double hs_cost_window_slowdown(const hs_rule_context *c, uint32_t window);
/* Returns the share of an unprofiled step that `dur_ns` of tiny operators in the window stands for. The
 * profiler's cost for each event inflates tiny operators the most. On a GPU they cost at most their kernels'
 * `device_ns`, and the idle time that is not a wait for a DataLoader; or nothing, if no kernel was seen. */
double hs_cost_tiny_ops_share(const hs_rule_context *c, uint32_t window, int64_t dur_ns, int64_t device_ns);
/* Returns the share of the run that is spent in steps like the window's. It is 0 for a window on a call that
 * training makes only occasionally. */
double hs_cost_window_run_share(const hs_rule_context *c, uint32_t window);
/* Returns how many steps of the main series were profiled; at least 1. */
int64_t hs_cost_profiled_steps(const hs_rule_context *c);
/* Returns the share of the run in which the GPU idles while the host runs operators or Python. The context
 * must have a device. */
double hs_cost_host_bound_share(const hs_rule_context *c);

/* A kernel, copy or memset on the context's GPU; or, in a job without a GPU, an outermost operator. */
typedef struct {
    hs_row next;   /* Where the iteration goes on. */
    hs_row op;     /* The outermost operator; HS_NONE for a kernel that no known operator launched. */
    hs_row kernel; /* The row among the GPU's events; HS_NONE without a GPU. */
    int64_t ns;
    double share; /* Of the run. */
} hs_compute_event;

/* Advances `event` to the next in time order; start from {0}. False when there are no more. A job on a GPU
 * whose kernels were not seen has none. */
bool hs_cost_next_compute_event(const hs_rule_context *c, hs_compute_event *event);
