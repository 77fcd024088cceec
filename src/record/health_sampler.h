/* health_sampler.h: which losses and gradients go into the log. Every loss is looked at, which costs next to
 * nothing, and so the step at which it turns is known. Samples grow rarer as the run grows long, and those of
 * gradients also keep within a share of its time, but for a few. Steps count from 1. */
#pragma once

#include "log/writer.h"

/* Zero-initialise it, and set `log` and `began_ns`. */
typedef struct {
    hs_log *log;
    int64_t began_ns, spent_ns;        /* The caller adds what its looking costs. */
    int64_t loss_step, gradient_step;  /* The latest that were sampled. */
    hs_record latest_loss;             /* Its type is 0 once it is in the log. */
    int64_t audit_step;                /* Where the latest audit began. */
    double usual_loss;                 /* A running mean of its size. */
    uint32_t leaps;                    /* Far above that. */
    uint32_t turns;                    /* From a finite loss to one that is not. */
    bool loss_is_bad, alarmed, scaled; /* The caller sets the last: a loss scaler is at work. */
} hs_health;

/* True if this loss is the first of a row that are not finite, and that is news worth a look at the weights.
 */
bool hs_health_note_loss(hs_health *h, int64_t step, int64_t time_ns, double loss);
/* Whether to sample gradients now. While it is `crowded`, that takes an alarm, or a first sample. */
bool hs_health_claim_gradients(hs_health *h, int64_t step, int64_t now_ns, bool crowded);
/* Whether this step is one of a few in a row in which to look at how gradients are cleared and used. */
bool hs_health_audits(hs_health *h, int64_t step);
/* Logs the last loss, and what all this cost. */
void hs_health_flush(hs_health *h);
