#include "binding/recorder/window_size.h"

#include "base/clock.h"
#include "binding/recorder/session.h"

/* Reading autograd's node count is a call into Python, so a window does it at most this often. */
#define NODE_COUNT_INTERVAL_NS HS_MS

/* What a node of autograd's graph stands for in an MLP. In a transformer or an LSTM cell it is about half. */
enum { FORWARD_OPERATORS_PER_NODE = 5, BACKWARD_OPERATORS_PER_NODE = 12 };
/* torch's profiler stores operators in blocks, and counts those. Without that count, each line that was long
 * enough for a segment of the timeline stands for a few operators. */
enum { OPERATORS_PER_BLOCK = 512, OPERATORS_PER_SEGMENT = 2 };

static const _Atomic uint64_t *operator_blocks; /* That count, or NULL. */
static hs_recorder *const recorder = &hs_state.recorder;
static hs_window_scheduler *const scheduler = &hs_state.recorder.scheduler;

int64_t hs_window_size_take_nodes(void) {
    int64_t before = hs_state.node_count;
    hs_session_count_nodes(&hs_state.node_count);
    hs_state.node_count_ns = hs_now_ns();
    return hs_state.node_count - before;
}

void hs_window_size_give_up_operators(const char *warning) {
    if (!hs_state.recording || hs_state.without_operators)
        return;
    hs_state.without_operators = true;
    hs_log_metadata(&recorder->log, HS_META_WARNING, 0, warning);
}

/* A single call, such as a recurrent layer's, may run any number of operators, and a window cannot be cut
 * inside it. */
static void check_size_of_call(int64_t operators) {
    if (operators > hs_window_scheduler_max_operators(scheduler) && !scheduler->options.user_chose_window)
        hs_window_size_give_up_operators(
            "one call runs more operators than a window can hold, so windows have lines and "
            "modules but no operators; --window overrules this");
}

void hs_window_size_count_nodes(void) {
    int64_t nodes = hs_window_size_take_nodes();
    scheduler->seen_nodes += nodes;
    check_size_of_call(nodes * FORWARD_OPERATORS_PER_NODE);
}

static int64_t profiled_operators(void) {
    if (operator_blocks)
        return (int64_t)*operator_blocks * OPERATORS_PER_BLOCK;
    return (int64_t)recorder->lines.timeline.len * OPERATORS_PER_SEGMENT +
           scheduler->seen_nodes * BACKWARD_OPERATORS_PER_NODE;
}

void hs_window_size_count_operators(void) {
    if (!hs_state_runs_profiler())
        return;
    int64_t before = scheduler->seen_operators;
    scheduler->seen_operators = profiled_operators() - hs_state.operators_at_open;
    int64_t new_operators = scheduler->seen_operators - before;
    check_size_of_call(new_operators / 2); /* Halved, since the forecast of a backward pass can be too low. */
}

void hs_window_size_begin(void) {
    hs_state.nodes_at_backward = 0;
    hs_state.operators_at_open = profiled_operators();
}

bool hs_window_size_step_was_huge(void) {
    int64_t nodes = hs_window_size_take_nodes();
    return nodes * FORWARD_OPERATORS_PER_NODE > hs_window_scheduler_max_operators(scheduler);
}

static int64_t operators_of_next_backward(void) {
    return (scheduler->seen_nodes - hs_state.nodes_at_backward) * BACKWARD_OPERATORS_PER_NODE;
}

int64_t hs_window_size_forecast_backward(void) {
    hs_window_size_count_nodes();
    int64_t operators = operators_of_next_backward();
    hs_state.nodes_at_backward = scheduler->seen_nodes;
    return operators;
}

bool hs_window_size_is_over_limit(int64_t coming_operators) {
    if (recorder->lines.last_event_ns - hs_state.node_count_ns > NODE_COUNT_INTERVAL_NS)
        hs_window_size_count_nodes();
    if (PyErr_Occurred() || !hs_state.recording)
        return false;
    hs_window_size_count_operators();
    /* A window that will be cut before the backward pass need not grow to its full size first. */
    if (!coming_operators && 2 * scheduler->seen_operators > hs_window_scheduler_max_operators(scheduler))
        coming_operators = operators_of_next_backward();
    return hs_window_scheduler_over_hard_limit(scheduler, &recorder->lines, coming_operators);
}

HS_FUNCTION_O(know_operator_count, address) {
    operator_blocks = PyLong_AsVoidPtr(address);
    return hs_py_none_or_error(hs_py_error_status());
}

int hs_window_size_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(know_operator_count, METH_O), {0}};
    return PyModule_AddFunctions(module, functions);
}
