/* perturbation.c: walks each kind of stall event alongside the spans, to find the steps that it overlaps. */
#include "analyze/steps/perturbation.h"

#include "analyze/steps/gpu_clock.h"

static int64_t span_end_ns(const hs_profile *p, size_t index) {
    return p->spans.at[index].start_ns + p->spans.at[index].dur_ns;
}

/* The step that time `ns` belongs to, or NULL after the last. The gap before a span belongs to that span's
 * step, so this moves the cursor `*span` on to the first span of a step that ends at `ns` or later. */
static hs_step *step_at(const hs_profile *p, hs_steps *steps, size_t *span, int64_t ns) {
    while (*span < p->spans.len && (span_end_ns(p, *span) < ns || steps->of_span[*span] == HS_NONE))
        *span += 1;
    return *span < p->spans.len ? &steps->list.at[steps->of_span[*span]] : NULL;
}

/* Raises to `perturbation` every step that a stall event of `kind` overlaps. */
static void mark_overlapped_steps(const hs_profile *p, hs_steps *steps, hs_stall_kind kind,
                                  hs_perturbation perturbation) {
    size_t span = 0;
    for (size_t i = 0; i < p->stall_intervals[kind].len; i++) {
        hs_interval event = p->stall_intervals[kind].at[i];
        for (;; span++) {
            hs_step *step = step_at(p, steps, &span, event.start_ns);
            if (!step)
                return;
            step->perturbation = (uint8_t)hs_max(step->perturbation, perturbation);
            if (span_end_ns(p, span) >= event.end_ns)
                break;
        }
    }
}

/* Adds each wait in a collective to the step in which it ends. */
static void charge_waits(const hs_profile *p, hs_steps *steps) {
    size_t span = 0, clock_cursor = 0;
    for (size_t i = 0; i < p->stall_intervals[HS_STALL_WAIT].len; i++) {
        hs_interval wait = p->stall_intervals[HS_STALL_WAIT].at[i];
        hs_step *step = step_at(p, steps, &span, wait.end_ns);
        if (!step)
            return;
        int64_t start_ns = hs_gpu_clock_ns(p, &clock_cursor, wait.start_ns);
        int64_t end_ns = hs_gpu_clock_ns(p, &clock_cursor, wait.end_ns);
        step->wait_ns += hs_max(0, end_ns - start_ns);
    }
}

/* Whether the run is timed on the GPU's clock, but the samples of that clock do not cover the step. */
static bool lacks_gpu_timings(const hs_profile *p, const hs_step *step) {
    return p->queue_delays.len && (step->start_ns < p->queue_delays.at[0].time_ns ||
                                   step->end_ns > hs_vec_last(&p->queue_delays)->time_ns);
}

/* Where most steps replay a CUDA graph, those before the first replay are its warm-up. */
static void mark_steps_before_replays(hs_steps *steps) {
    size_t first_replay = 0, replays = 0, count = 0;
    for (size_t i = 0; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        if (step->series != HS_SERIES_MAIN)
            continue;
        count++;
        if (step->replay_ns && replays++ == 0)
            first_replay = i;
    }
    for (size_t i = 0; replays * 2 > count && i < first_replay; i++)
        if (steps->list.at[i].series == HS_SERIES_MAIN)
            steps->list.at[i].perturbation = HS_PERTURBATION_WARMUP;
}

void hs_perturbation_mark_steps(const hs_profile *p, hs_steps *steps) {
    charge_waits(p, steps);
    for (size_t i = 0; i < steps->list.len; i++) {
        hs_step *step = &steps->list.at[i];
        /* Ranks take unequal times to close their windows, and the faster ones wait in
         * the next collective. */
        bool waits_after_window = i > 0 && steps->list.at[i - 1].window != HS_NONE && step->wait_ns;
        if (step->window != HS_NONE)
            step->perturbation = HS_PERTURBATION_PROFILED;
        else if (waits_after_window || lacks_gpu_timings(p, step))
            step->perturbation = HS_PERTURBATION_DOUBTFUL;
        else
            step->perturbation = HS_PERTURBATION_NONE;
    }
    mark_overlapped_steps(p, steps, HS_STALL_PROFILER, HS_PERTURBATION_PROFILED);
    mark_overlapped_steps(p, steps, HS_STALL_COMPILE, HS_PERTURBATION_COMPILING);
    mark_overlapped_steps(p, steps, HS_STALL_CAPTURE, HS_PERTURBATION_COMPILING);
    mark_overlapped_steps(p, steps, HS_STALL_RESTART, HS_PERTURBATION_WARMUP);
    mark_steps_before_replays(steps);
}
