/* health_sampler.h: decides which losses to log, and in which steps to sample gradients and check their
 * usage.
 *
 * On a CPU every loss is examined, which costs almost nothing, so the step at which it becomes NaN or Inf is
 * known exactly. Samples grow rarer as the run grows long. All but a few gradient samples also keep within a
 * share of the run's time. Steps count from 1. */
#pragma once

#include "log/writer.h"

/* Zero-initialise it, and set `log` and `started_ns`. */
typedef struct {
    hs_log *log;
    int64_t started_ns;
    int64_t cost_ns;      /* The caller adds the time that it spends on losses and gradients. */
    bool has_loss_scaler; /* The caller sets this. */

    int64_t loss_step, gradient_step; /* The latest step in which each was sampled. */
    int64_t gpu_loss_step;    /* The latest step whose loss was copied from a GPU whatever the cost. */
    int64_t usage_check_step; /* The step at which the latest gradient usage check began. */
    hs_record pending_loss;   /* The latest loss. Its type is HS_RECORD_END once it is in the log. */

    double mean_loss;        /* An exponential moving average of the loss's magnitude. */
    uint32_t spikes;         /* How many losses were far above that average. */
    uint32_t nonfinite_runs; /* How often the loss has gone from finite to NaN or Inf. */
    bool loss_is_nonfinite;
    bool alarmed; /* The loss has spiked or become NaN or Inf, so the next update's gradients are sampled. */
} hs_health_sampler;

/* Examines a loss, and logs it if a sample is due or if it changes between finite and not. The first few
 * times that the loss becomes NaN or Inf, it returns true, and the caller should search the weights. */
bool hs_health_sampler_add_loss(hs_health_sampler *h, int64_t step, int64_t time_ns, double loss);
/* Returns whether to copy a loss from a GPU. That costs some tens of microseconds, so it is done for the
 * losses that would be logged, and for others only while half of the budget is left. */
bool hs_health_sampler_claim_gpu_loss(hs_health_sampler *h, int64_t step, int64_t now_ns);
/* Returns whether to sample gradients now, and if so counts the step as sampled. The answer stays true for
 * the step's other optimizers. A sample would distort a window, so there it takes an alarm, or being the
 * first. */
bool hs_health_sampler_claim_gradients(hs_health_sampler *h, int64_t step, int64_t now_ns, bool in_window);
/* Returns whether to check how gradients are cleared and used in this step, and begins a check if one is due.
 * A check covers several steps in a row. */
bool hs_health_sampler_checks_usage(hs_health_sampler *h, int64_t step);
/* Logs the latest loss if it is pending, and the cost so far. */
void hs_health_sampler_flush(hs_health_sampler *h);
