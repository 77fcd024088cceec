/* slowdown_trend.h: whether the training steps get steadily slower over the run. */
#pragma once

#include "analyze/steps/steps.h"

/* All zero if they do not. Times are medians over the first and the last eighth of the timed steps. */
typedef struct {
    int64_t first_ns, last_ns; /* The whole step, without waits in collectives. */
    hs_phase phase;            /* The phase that grows by the most time. */
    int64_t phase_first_ns, phase_last_ns;
    double saving; /* The share of the run saved if all steps were as quick as the first ones. */
} hs_slowdown_trend;

/* Fills `trend`. False if out of memory. */
HS_MUST_USE bool hs_slowdown_trend_measure(const hs_steps *steps, hs_slowdown_trend *trend);
