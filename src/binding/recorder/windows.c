/* Opens and closes windows: when the schedule says so, and when Python's half asks. */
#include "binding/recorder/state.h"

#include "base/clock.h"

#include <malloc.h>

static hs_guest *const g = &hs_the_guest;
static hs_recorder *const r = &hs_the_guest.recorder;

/* Autograd restores the thread's profiler state when a backward pass ends, which would undo a change. */
bool hs_windows_can_move(void) {
    return !g->blind && !g->busy && !hs_recorder_is_in(r, HS_SPAN_BACKWARD);
}

int64_t hs_guest_new_nodes(void) {
    PyObject *count = hs_guest_ask("count_nodes", "()");
    int64_t before = g->nodes;
    g->nodes = count ? PyLong_AsLongLong(count) : before;
    g->nodes_counted_ns = hs_now_ns();
    Py_XDECREF(count);
    return g->nodes - before;
}

/* One line may stand for any number of operators, as a call of a recurrent layer does. A window cannot be cut
 * inside such a call, so once one has been seen, windows go without torch's profiler. */
static void count_nodes(void) {
    int64_t nodes = hs_guest_new_nodes();
    r->schedule.seen_nodes += nodes;
    if (nodes <= HS_MOST_NODES || g->too_dense || r->schedule.plan.chosen || !g->recording)
        return;
    g->too_dense = true;
    hs_log_fact(
        &r->log, HS_FACT_WARNING, 0,
        "one call runs more operators than a window can hold, so windows have lines and modules but no "
        "operators; --window overrules this");
}

static void start_lines(hs_window_kind kind, bool has_trace, bool from_the_top) {
    hs_guest_new_nodes();
    if (!g->recording)
        return;
    hs_recorder_open_window(r, kind, has_trace);
    if (!(g->tracing = hs_tracer_start()))
        hs_log_fact(&r->log, HS_FACT_WARNING, 0,
                    "a debugger or coverage tool was tracing, so operators have modules but no lines");
    else if (from_the_top)
        hs_present_scope(true);
    hs_lines_caught_up(&r->lines);
}

static int open_kind(hs_window_kind kind) {
    bool has_trace = kind != HS_WINDOW_SCOUT && !g->too_dense, begun = hs_guest_begin_overhead();
    PyObject *opened = hs_guest_ask("open_window", "(O)", has_trace ? Py_True : Py_False);
    hs_guest_end_overhead(begun);
    if (opened == Py_True) {
        start_lines(kind, has_trace, true);
    } else if (opened == Py_None && g->recording) {
        r->schedule.plan.chosen = true; /* There will never be one. */
        r->schedule.plan.window_count = 0;
        r->schedule.asked = false;
    }
    Py_XDECREF(opened);
    return PyErr_Occurred() ? -1 : 0;
}

static int close_at(int64_t end_ns, bool cut) {
    if (!g->recording || !r->schedule.open)
        return 0;
    hs_tracer_stop();
    bool keep = hs_recorder_stop_window(r, end_ns, cut), begun = hs_guest_begin_overhead();
    if (r->schedule.open == HS_WINDOW_SCOUT)
        count_nodes();
    PyObject *bytes = PyErr_Occurred() ? NULL
                                       : hs_guest_ask("close_window", "(IO)", r->schedule.windows,
                                                      keep ? Py_True : Py_False);
    if (g->recording)
        hs_recorder_close_window(r, cut, bytes && keep ? PyLong_AsLongLong(bytes) : -1);
#ifdef __GLIBC__
    if (r->window_has_trace)
        malloc_trim(0); /* torch's export takes about 4 KB an operator, which the job would otherwise keep. */
#endif
    int status = hs_guest_outcome(bytes) < 0 ? -1 : hs_guest_note_lines();
    hs_guest_end_overhead(begun);
    return status;
}

int hs_guest_check_budget(void) {
    if (!g->recording || !r->lines.running || !hs_windows_can_move())
        return 0;
    if (r->lines.stamp_ns - g->nodes_counted_ns > HS_MS)
        count_nodes();
    if (PyErr_Occurred())
        return -1;
    return g->recording && hs_schedule_spent(&r->schedule, &r->lines) ? close_at(hs_now_ns(), true) : 0;
}

int hs_guest_move(hs_move move, int64_t now_ns) {
    if (move == HS_END_JOB) {
        if (hs_guest_outcome(hs_guest_ask("reach_last_step", "()")) == 0)
            PyErr_SetNone(PyExc_SystemExit);
        return -1;
    }
    if (move == HS_GO_ON || !hs_windows_can_move())
        return 0;
    if (move == HS_OPEN_SCOUT && hs_guest_new_nodes() <= HS_MOST_NODES)
        return PyErr_Occurred() ? -1 : 0;
    if (move != HS_CLOSE)
        return open_kind((hs_window_kind)move);
    bool was_scout = r->schedule.open == HS_WINDOW_SCOUT;
    return close_at(now_ns, false) < 0 ? -1 : was_scout && g->recording ? open_kind(HS_WINDOW_MAIN) : 0;
}

HS_FUNCTION(open_window) {
    (void)args;
    bool possible = g->recording && !r->schedule.open && !r->schedule.plan.chosen && !g->blind && !r->depth;
    if (possible)
        g->thread = PyThread_get_thread_ident();
    return hs_none_unless(possible ? open_kind(HS_WINDOW_PRELUDE) : 0);
}

HS_FUNCTION(take_window) {
    (void)args;
    return hs_none_unless(
        g->recording && !r->schedule.open && hs_windows_can_move() ? open_kind(HS_WINDOW_ASKED) : 0);
}

HS_FUNCTION(close_window) {
    (void)args;
    return hs_none_unless(close_at(r->lines.running ? hs_now_ns() : r->window_end_ns, false));
}

HS_FUNCTION(set_window_aside) {
    (void)args;
    if (r->schedule.open == HS_WINDOW_ADOPTED) /* The profiler is not ours to stop. */
        Py_RETURN_NONE;
    hs_schedule_set_aside(&r->schedule);
    return hs_none_unless(close_at(hs_now_ns(), false));
}

HS_FUNCTION(resume_window) {
    (void)args;
    return hs_none_unless(g->recording && r->schedule.set_aside ? open_kind(r->schedule.set_aside) : 0);
}

HS_FUNCTION(adopt_window) {
    (void)args;
    bool adopts =
        g->recording && PyThread_get_thread_ident() == g->thread && hs_schedule_adopts(&r->schedule);
    if (adopts)
        start_lines(HS_WINDOW_ADOPTED, true, true);
    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLong(adopts ? r->schedule.windows : 0);
}

/* What follows the profile's last step is the start of the next, which it has not seen. */
HS_FUNCTION(pause_window) {
    (void)args;
    if (g->recording && r->lines.running) {
        hs_tracer_stop();
        hs_recorder_stop_window(
            r, r->schedule.seen_steps && r->schedule.between_steps ? g->step_end_ns : hs_now_ns(), false);
    }
    Py_RETURN_NONE;
}

/* The first fetch may open files, so it only stands in until there is a second. */
HS_FUNCTION(open_worker_window) {
    (void)args;
    r->lines.no_timeline = true;
    start_lines(r->schedule.windows ? HS_WINDOW_MAIN : HS_WINDOW_PRELUDE, false, false);
    r->schedule.seen_steps = r->schedule.seen_work = true;
    hs_lines_enter(&r->lines, r, HS_SCOPE_ACTIVITY, HS_SPAN_FETCH);
    return hs_none_unless(PyErr_Occurred() ? -1 : 0);
}

int hs_py_add_windows(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(open_window, METH_NOARGS),
        HS_ENTRY(take_window, METH_NOARGS),
        HS_ENTRY(close_window, METH_NOARGS),
        HS_ENTRY(set_window_aside, METH_NOARGS),
        HS_ENTRY(resume_window, METH_NOARGS),
        HS_ENTRY(adopt_window, METH_NOARGS),
        HS_ENTRY(pause_window, METH_NOARGS),
        HS_ENTRY(open_worker_window, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
