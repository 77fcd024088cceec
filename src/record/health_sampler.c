#include "record/health_sampler.h"

#include <math.h>

/* Gradients get half a percent of the time, and a head start that is less than that of importing torch. */
enum { TIME_TO_COST = 200 };
#define HEAD_START_NS (4 * HS_MS)
/* The gap to the next sample is this part of the steps so far. */
enum { LOSS_SPACING = 500, GRADIENT_SPACING = 100 };
/* From this step on, each doubling of the steps gets a sample whatever it costs: the rules need a few, and a
 * large model, or one stall, would leave them none. */
enum { FIRST_SURE_STEP = 8 };
/* A job that skips bad batches may turn again and again. */
enum { MOST_ALARMS = 4, MOST_LOGGED_TURNS = 1000 };

/* An audit lasts long enough to see two updates of a generator that has five of its critic to each. */
enum { AUDIT_STEPS = 12, AUDIT_SPACING = 2 };
enum { LEAP = 4, MOST_LEAPS = 16, LOSS_MEMORY = 8 };

/* Gradients that explode for a few steps would slip between two samples, but the loss gives them away. */
static void watch_for_leap(hs_health *h, double size) {
    if (h->usual_loss > 0 && size > LEAP * h->usual_loss && h->leaps < MOST_LEAPS) {
        h->leaps++;
        h->alarmed = true;
    }
    h->usual_loss = h->usual_loss > 0 ? h->usual_loss + (size - h->usual_loss) / LOSS_MEMORY : size;
}

static void flush(hs_health *h) {
    if (h->latest_loss.type)
        hs_log_append(h->log, &h->latest_loss);
    h->latest_loss.type = 0;
}

bool hs_health_note_loss(hs_health *h, int64_t step, int64_t time_ns, double loss) {
    bool is_bad = !isfinite(loss), changes = is_bad != h->loss_is_bad && h->turns < MOST_LOGGED_TURNS;
    if (changes)
        flush(h);
    h->latest_loss =
        (hs_record){.type = HS_RECORD_LOSS, .flags = h->scaled ? HS_LOSS_SCALED : 0, .loss = {time_ns, loss}};
    if (step > h->loss_step + step / LOSS_SPACING)
        h->loss_step = step;
    if (changes || step == h->loss_step)
        flush(h);
    h->loss_is_bad = is_bad;
    if (!is_bad)
        watch_for_leap(h, fabs(loss));
    bool alarms = changes && is_bad && ++h->turns <= MOST_ALARMS;
    h->alarmed |= alarms;
    return alarms;
}

/* Whether a power of two lies after `before`, and at or before `step`. */
static bool has_doubled(int64_t before, int64_t step) {
    return (step ^ before) > before;
}

/* A step may have several optimizers, and each has its turn. */
bool hs_health_claim_gradients(hs_health *h, int64_t step, int64_t now_ns, bool crowded) {
    bool is_due = step > h->gradient_step + step / GRADIENT_SPACING &&
                  h->spent_ns < HEAD_START_NS + (now_ns - h->began_ns) / TIME_TO_COST;
    is_due |= step >= FIRST_SURE_STEP && has_doubled(h->gradient_step, step);
    if (h->alarmed || (is_due && (!crowded || !h->gradient_step)))
        h->gradient_step = step;
    h->alarmed = false;
    return step == h->gradient_step;
}

bool hs_health_audits(hs_health *h, int64_t step) {
    if (step > h->audit_step + h->audit_step / AUDIT_SPACING + AUDIT_STEPS)
        h->audit_step = step;
    return step <= h->audit_step + AUDIT_STEPS;
}

void hs_health_flush(hs_health *h) {
    flush(h);
    if (h->spent_ns)
        hs_log_fact(h->log, HS_FACT_HEALTH_COST, h->spent_ns, "");
}
