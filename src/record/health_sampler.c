#include "record/health_sampler.h"

#include <math.h>

/* Gradient samples may cost 0.5% of the run's time, plus a small fixed allowance. */
enum { RUN_TIME_PER_COST = 200 };
#define COST_ALLOWANCE_NS (4 * HS_MS)
/* The gap between two samples is the number of steps so far, divided by this. */
enum { LOSS_GAP_DIVISOR = 500, GRADIENT_GAP_DIVISOR = 100 };
/* From this step on, the gaps between gradient samples are wider. */
enum { LATE_STEP = 1000, LATE_GRADIENT_GAP_DIVISOR = 25 };
/* From this step on, each power of two is sampled whatever that costs. The rules need a few samples, and a
 * large model or one slow sample would otherwise use up the budget. */
enum { FIRST_FORCED_STEP = 8 };
/* In a job that skips bad batches, the loss may become NaN or Inf again and again. */
enum { MAX_NONFINITE_ALARMS = 4, MAX_LOGGED_NONFINITE_RUNS = 1000 };
/* A usage check lasts long enough to see two generator updates in a GAN with five critic updates to each. */
enum { USAGE_CHECK_STEPS = 12, USAGE_CHECK_GAP_DIVISOR = 2 };
/* A spike is a loss of SPIKE_FACTOR times the moving average, which covers about MEAN_LOSS_SAMPLES losses. */
enum { SPIKE_FACTOR = 4, MAX_SPIKE_ALARMS = 16, MEAN_LOSS_SAMPLES = 8 };

/* Gradients that explode for a few steps could fall between two samples, but they show as a spike in the
 * loss. */
static void detect_spike(hs_health_sampler *h, double magnitude) {
    bool has_mean = h->mean_loss > 0;
    if (has_mean && magnitude > SPIKE_FACTOR * h->mean_loss && h->spikes < MAX_SPIKE_ALARMS) {
        h->spikes++;
        h->alarmed = true;
    }
    if (has_mean)
        h->mean_loss += (magnitude - h->mean_loss) / MEAN_LOSS_SAMPLES;
    else
        h->mean_loss = magnitude;
}

static void log_pending_loss(hs_health_sampler *h) {
    if (h->pending_loss.type != HS_RECORD_END)
        hs_log_append(h->log, &h->pending_loss);
    h->pending_loss.type = HS_RECORD_END;
}

bool hs_health_sampler_add_loss(hs_health_sampler *h, int64_t step, int64_t time_ns, double loss) {
    bool is_nonfinite = !isfinite(loss);
    /* At a change between finite and not, the losses on both sides are logged. */
    bool changes = is_nonfinite != h->loss_is_nonfinite && h->nonfinite_runs < MAX_LOGGED_NONFINITE_RUNS;
    if (changes)
        log_pending_loss(h);
    h->pending_loss = (hs_record){
        .type = HS_RECORD_LOSS,
        .flags = h->has_loss_scaler ? HS_LOSS_SCALED : 0,
        .loss = {time_ns, loss},
    };
    if (step > h->loss_step + step / LOSS_GAP_DIVISOR)
        h->loss_step = step;
    if (changes || step == h->loss_step)
        log_pending_loss(h);
    h->loss_is_nonfinite = is_nonfinite;

    if (!is_nonfinite) {
        detect_spike(h, fabs(loss));
        return false;
    }
    if (!changes)
        return false;
    h->nonfinite_runs++;
    if (h->nonfinite_runs > MAX_NONFINITE_ALARMS)
        return false;
    h->alarmed = true;
    return true;
}

static int64_t budget_ns(const hs_health_sampler *h, int64_t now_ns) {
    return COST_ALLOWANCE_NS + (now_ns - h->started_ns) / RUN_TIME_PER_COST;
}

bool hs_health_sampler_claim_gpu_loss(hs_health_sampler *h, int64_t step, int64_t now_ns) {
    if (step > h->gpu_loss_step + step / LOSS_GAP_DIVISOR)
        h->gpu_loss_step = step;
    return step == h->gpu_loss_step || h->cost_ns < budget_ns(h, now_ns) / 2;
}

/* Whether a power of two lies after `before`, and at or before `step`. */
static bool passed_power_of_two(int64_t before, int64_t step) {
    return (step ^ before) > before;
}

bool hs_health_sampler_claim_gradients(hs_health_sampler *h, int64_t step, int64_t now_ns, bool in_window) {
    bool gap_has_passed = step > h->gradient_step + step / (step < LATE_STEP ? GRADIENT_GAP_DIVISOR
                                                                             : LATE_GRADIENT_GAP_DIVISOR);
    bool within_budget = h->cost_ns < budget_ns(h, now_ns);
    bool is_forced = step >= FIRST_FORCED_STEP && passed_power_of_two(h->gradient_step, step);
    bool is_due = (gap_has_passed && within_budget) || is_forced;
    bool is_first = h->gradient_step == 0;
    if (h->alarmed || (is_due && (!in_window || is_first)))
        h->gradient_step = step;
    h->alarmed = false;
    return step == h->gradient_step;
}

bool hs_health_sampler_checks_usage(hs_health_sampler *h, int64_t step) {
    int64_t gap = h->usage_check_step / USAGE_CHECK_GAP_DIVISOR;
    if (step > h->usage_check_step + USAGE_CHECK_STEPS + gap)
        h->usage_check_step = step;
    return step <= h->usage_check_step + USAGE_CHECK_STEPS;
}

void hs_health_sampler_flush(hs_health_sampler *h) {
    log_pending_loss(h);
    if (h->cost_ns)
        hs_log_metadata(h->log, HS_META_HEALTH_COST, h->cost_ns, "");
}
