#include "binding/recorder/trends.h"

#include "base/clock.h"
#include "binding/recorder/session.h"

static hs_recorder *const recorder = &hs_state.recorder;

static int run_heap_walk(int64_t step, bool graphs_pile_up) {
    int64_t start_ns = hs_now_ns();
    bool in_overhead = hs_state_begin_overhead();
    int status = hs_session_walk_heap(step, graphs_pile_up);
    hs_state_end_overhead(in_overhead);
    if (hs_state.recording)
        recorder->trends.walk_cost_ns += hs_now_ns() - start_ns;
    return status < 0 ? -1 : 0;
}

static int log_sampled_lines(void) {
    bool in_overhead = hs_state_begin_overhead();
    int status = hs_session_log_sampled_lines();
    hs_state_end_overhead(in_overhead);
    return status;
}

int hs_trends_check(int64_t end_ns) {
    if (!hs_state.recording || hs_this_thread.compiled_depth)
        return 0;
    hs_window_scheduler *scheduler = &recorder->scheduler;
    int64_t step = scheduler->steps_ended;
    int64_t graph_age = hs_graph_retention_end_step(&recorder->graphs, step);
    bool in_window = scheduler->open != HS_WINDOW_NONE;
    unsigned triggers = hs_trend_triggers_end_step(&recorder->trends, step, end_ns, graph_age, in_window);
    if ((triggers & HS_TRIGGER_WINDOW) && !scheduler->options.user_chose_window)
        scheduler->requested = true;
    if (triggers & HS_TRIGGER_SOURCE && log_sampled_lines() < 0)
        return -1;
    return triggers & HS_TRIGGER_HEAP_WALK && hs_state.recording ? run_heap_walk(step, graph_age != 0) : 0;
}
