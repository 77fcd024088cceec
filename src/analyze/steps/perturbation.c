#include "analyze/steps/perturbation.h"

/* The time before a span belongs to that span's step. `*span` moves on to the first that ends at `ns` or
 * later. */
static hs_step *step_at(const hs_profile *p, hs_steps *steps, size_t *span, int64_t ns) {
    while (*span < p->spans.len &&
           (p->spans.at[*span].start_ns + p->spans.at[*span].dur_ns < ns || steps->of_span[*span] == HS_NONE))
        ++*span;
    return *span < p->spans.len ? &steps->list.at[steps->of_span[*span]] : NULL;
}

static void upset_by(const hs_profile *p, hs_steps *steps, hs_episode_kind kind, hs_upset upset) {
    size_t span = 0;
    for (size_t i = 0; i < p->episodes[kind].len; i++) {
        hs_interval episode = p->episodes[kind].at[i];
        for (hs_step *step; (step = step_at(p, steps, &span, episode.start_ns)); span++) {
            step->upset = (uint8_t)hs_max(step->upset, upset);
            if (p->spans.at[span].start_ns + p->spans.at[span].dur_ns >= episode.end_ns)
                break;
        }
    }
}

static void charge_waits(const hs_profile *p, hs_steps *steps) {
    size_t span = 0, cursor = 0;
    for (size_t i = 0; i < p->episodes[HS_EPISODE_WAIT].len; i++) {
        hs_interval wait = p->episodes[HS_EPISODE_WAIT].at[i];
        hs_step *step = step_at(p, steps, &span, wait.end_ns);
        int64_t start_ns = hs_device_time(p, &cursor, wait.start_ns);
        if (step)
            step->wait_ns += hs_max(0, hs_device_time(p, &cursor, wait.end_ns) - start_ns);
    }
}

void hs_episodes_charge(const hs_profile *p, hs_steps *steps) {
    charge_waits(p, steps);
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        /* Ranks take unequal times to close their windows, and make that up at their next meeting. */
        bool follows_window = i && step[-1].window != HS_NONE && step->wait_ns;
        bool untimed = p->lags.len && (step->start_ns < p->lags.at->time_ns ||
                                       step->end_ns > hs_vec_last(&p->lags)->time_ns);
        step->upset = step->window != HS_NONE     ? HS_PROFILED
                      : follows_window || untimed ? HS_DOUBTFUL
                                                  : HS_STEADY;
    }
    upset_by(p, steps, HS_EPISODE_PROFILER, HS_PROFILED);
    upset_by(p, steps, HS_EPISODE_COMPILE, HS_COMPILING);
}
