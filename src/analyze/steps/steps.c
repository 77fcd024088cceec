/* steps.c: the accessors of steps and phases that are not inline. */
#include "analyze/steps/steps.h"

const char *const hs_phase_labels[HS_PHASES] = {"data fetch", "data prep", "forward", "loss",
                                                "backward",   "optimizer", "other"};

hs_phase hs_phase_of(const hs_span *span) {
    static const hs_phase phases[UINT8_MAX + 1] = {
        [HS_SPAN_FETCH] = HS_PHASE_FETCH,         [HS_SPAN_FORWARD] = HS_PHASE_FORWARD,
        [HS_SPAN_BACKWARD] = HS_PHASE_BACKWARD,   [HS_SPAN_OPTIMIZER] = HS_PHASE_OPTIMIZER,
        [HS_SPAN_ZERO_GRAD] = HS_PHASE_OPTIMIZER, [HS_SPAN_MARK] = HS_PHASE_OTHER,
        [HS_SPAN_OVERHEAD] = HS_PHASE_OTHER,      [HS_SPAN_REPLAY] = HS_PHASE_OTHER,
    };
    return phases[span->kind];
}

int64_t hs_step_dur_ns(const hs_step *step) {
    int64_t dur_ns = step->unattributed_ns;
    for (int phase = 0; phase < HS_PHASES; phase++)
        dur_ns += step->phase_ns[phase];
    return dur_ns;
}

void hs_steps_free(hs_steps *steps) {
    hs_vec_free(&steps->list);
    hs_vec_free(&steps->gaps);
    hs_vec_free(&steps->manual_fetches);
    free(steps->of_span);
    free(steps->roles);
    free(steps->phase_before_span);
    free(steps->windows);
}
