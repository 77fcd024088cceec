#include "compare/trials/trial_length.h"

#define LEAST_NS (2 * HS_SECOND)
/* Evaluation that takes this much of the run is never left out. */
#define TELLING_EVALUATION 0.1
/* A job that is this nearly done may as well finish. */
#define NEARLY_WHOLE 0.7

bool hs_route_trace(hs_route *route, const hs_analysis *a) {
    const hs_profile *p = a->profile;
    const hs_steps *steps = &a->steps;
    const hs_series *evaluation = &steps->series[HS_SERIES_EVALUATION];
    route->started_ns = p->started_ns != HS_UNKNOWN ? p->started_ns
                        : p->spans.len              ? p->spans.at->start_ns
                                                    : 0;
    route->alive_ns = p->alive_ns;
    route->workers = hs_most_workers(p);
    route->evaluation_share = evaluation->run_share;
    hs_milestone next = {0};
    for (size_t i = 0, span = 0; i < steps->list.len; i++) {
        const hs_step *step = &steps->list.at[i];
        next.spent_ns += step->timed ? hs_step_dur_ns(step) : steps->series[step->series].mean_ns;
        next.begins_round |= step->series == HS_SERIES_EVALUATION;
        if (!step->whole || step->series != HS_SERIES_MAIN)
            continue;
        bool opens = false;
        for (; span < p->spans.len && p->spans.at[span].start_ns < step->end_ns; span++)
            opens |= steps->of_span[span] == i && p->spans.at[span].kind == HS_SPAN_FETCH &&
                     p->spans.at[span].flags & HS_SPAN_OPENING;
        next.end_ns = step->end_ns;
        next.passes += opens && route->steps.len;
        next.begins_round |= opens && !evaluation->count;
        if (!hs_vec_push(&route->steps, next))
            return false;
        next.begins_round = false;
    }
    return true;
}

hs_stretch hs_stretch_of(const hs_route *route, int64_t passes, int64_t until_ns) {
    const hs_milestone *first = route->steps.at, *last = hs_vec_last(&route->steps), *enough = first;
    while (enough < last && (enough - first < HS_LEAST_STEPS || enough->spent_ns < LEAST_NS ||
                             enough->passes < passes || enough->end_ns < until_ns))
        enough++;
    const hs_milestone *end = enough;
    while (end < last && !end->begins_round)
        end++;
    if (route->evaluation_share < TELLING_EVALUATION &&
        (!end->begins_round || end->spent_ns > 2 * enough->spent_ns))
        end = enough;
    hs_stretch stretch = {end - first + 1, end->end_ns - route->started_ns};
    if (route->is_whole && hs_share(end->spent_ns, last->spent_ns) >= NEARLY_WHOLE)
        stretch =
            (hs_stretch){last - first + 1, hs_max(route->alive_ns, last->end_ns) - route->started_ns, true};
    for (int64_t i = 1; i < stretch.steps; i++)
        stretch.has_rounds |= first[i].begins_round;
    return stretch;
}
