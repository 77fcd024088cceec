#include "analyze/steps/lasting_slowdown.h"

#include "base/stats.h"

#include <math.h>

enum { MIN_STEPS = 3, MAX_STEPS = 64 };
#define MIN_SHARE 0.05

/* The timed steps nearest to the window, on one side of it. */
typedef struct {
    int64_t model_ns[MAX_STEPS], whole_ns[MAX_STEPS];
    size_t len;
} side;

/* Only the phases that launch kernels count. A loader's workers, for one, start with their queue full. */
static void add_step(side *s, const hs_step *step) {
    if (!hs_step_is_timed_main(step) || step->perturbation != HS_PERTURBATION_NONE || s->len == MAX_STEPS)
        return;
    const int64_t *phase_ns = step->phase_ns;
    s->model_ns[s->len] = phase_ns[HS_PHASE_FORWARD] + phase_ns[HS_PHASE_LOSS] + phase_ns[HS_PHASE_BACKWARD] +
                          phase_ns[HS_PHASE_OPTIMIZER] + step->replay_ns;
    s->whole_ns[s->len++] = hs_step_dur_ns(step);
}

hs_lasting_slowdown hs_lasting_slowdown_of(const hs_profile *p, const hs_steps *steps) {
    side before = {0}, after = {0};
    size_t begun =
        p->windows.len && p->gpu_events.rows.len ? hs_steps_until(steps, p->windows.at->start_ns) : 0;
    for (size_t i = begun; i-- > 0;)
        add_step(&before, &steps->list.at[i]);
    for (size_t i = begun; begun && i < steps->list.len; i++)
        add_step(&after, &steps->list.at[i]);
    if (before.len < MIN_STEPS || after.len < MIN_STEPS)
        return (hs_lasting_slowdown){NAN};
    int64_t gain_ns =
        hs_quantile(after.model_ns, after.len, 0.5) - hs_quantile(before.model_ns, before.len, 0.5);
    double share = hs_share(gain_ns, hs_quantile(before.whole_ns, before.len, 0.5));
    bool stands_out =
        hs_quantile(after.model_ns, after.len, 0.1) > hs_quantile(before.model_ns, before.len, 0.75);
    return (hs_lasting_slowdown){share, share >= MIN_SHARE && stands_out};
}
