/* At the end of a step, takes the closer look that a trend calls for. */
#include "binding/recorder/state.h"

#include "base/clock.h"

static hs_guest *const g = &hs_the_guest;

int hs_guest_after_step(int64_t end_ns) {
    hs_recorder *r = &g->recorder;
    if (!g->recording || g->blind)
        return 0;
    int64_t step = r->schedule.ends, graph_age = hs_graphs_end_step(&r->graphs, step);
    unsigned due = hs_trends_end_step(&r->trends, step, end_ns, graph_age, r->schedule.open);
    r->schedule.asked |= due & HS_TREND_WINDOW && !r->schedule.plan.chosen;
    if (!(due & HS_TREND_CENSUS))
        return 0;
    int64_t start_ns = hs_now_ns();
    bool begun = hs_guest_begin_overhead();
    int status = hs_guest_outcome(
        hs_guest_ask("take_census", "(LO)", (long long)step, graph_age ? Py_True : Py_False));
    hs_guest_end_overhead(begun);
    if (g->recording)
        r->trends.census_cost_ns += hs_now_ns() - start_ns;
    return status;
}
