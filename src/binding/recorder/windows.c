#include "binding/recorder/windows.h"

#include "base/clock.h"
#include "binding/recorder/frames.h"
#include "binding/recorder/line_events.h"
#include "binding/recorder/session.h"
#include "binding/recorder/window_size.h"

#include <malloc.h>

/* When the script has ended this many windows before they saw a step, it will end the next one too. */
enum { MAX_INTERRUPTIONS = 2 };

static hs_recorder *const recorder = &hs_state.recorder;
static hs_window_scheduler *const scheduler = &hs_state.recorder.scheduler;

/* Autograd restores the thread's profiler state when a backward pass ends, which would undo a switch that was
 * made inside the pass. */
bool hs_windows_can_switch(void) {
    return hs_state_in_user_code() && !hs_recorder_is_in(recorder, HS_SPAN_BACKWARD) &&
           !hs_state.capture.is_open;
}

/* Closes the open window, if there is one, and has the session export its trace. */
static int close_window_at(int64_t end_ns, bool cut) {
    if (!hs_state.recording || !scheduler->open || hs_state.is_closing_window)
        return 0;
    hs_state.is_closing_window = true;
    hs_line_events_stop();
    bool keep = hs_recorder_stop_window(recorder, end_ns, cut);
    bool in_overhead = hs_state_begin_overhead();
    if (scheduler->open == HS_WINDOW_LINES_ONLY)
        hs_window_size_count_nodes();
    int64_t trace_bytes = -1;
    int status =
        PyErr_Occurred() ? -1 : hs_session_close_window(scheduler->window_number, keep, &trace_bytes);
    if (hs_state.recording)
        hs_recorder_close_window(recorder, cut, keep ? trace_bytes : -1);
    hs_state.is_closing_window = false;
#ifdef __GLIBC__
    /* torch's export allocates about 4 KB for each operator, which would otherwise stay resident. */
    if (recorder->window_has_trace)
        malloc_trim(0);
#endif
    if (status >= 0)
        status = hs_frames_log_new_lines();
    hs_state_end_overhead(in_overhead);
    return status;
}

int hs_windows_set_aside(void) {
    if (scheduler->open == HS_WINDOW_USER_PROFILER) /* Only the script may stop its profiler. */
        return 0;
    hs_window_scheduler_suspend(scheduler);
    return close_window_at(hs_now_ns(), false);
}

int hs_windows_interrupt(const char *warning) {
    if (!scheduler->open || scheduler->open == HS_WINDOW_USER_PROFILER || hs_state.is_closing_window)
        return 0;
    /* Only the thread that runs torch's profiler can save its trace. */
    bool loses_trace = recorder->window_has_trace && !hs_state_on_training_thread();
    /* A profile() block may have no step to wait for, so its first window is kept too. */
    bool is_initial = scheduler->open == HS_WINDOW_INITIAL;
    if (!loses_trace && (scheduler->seen_steps || is_initial)) {
        if (!scheduler->seen_steps)
            hs_log_metadata(&recorder->log, HS_META_WARNING, 0, warning);
        return close_window_at(hs_now_ns(), false);
    }
    hs_state.interruptions++;
    if (hs_state.interruptions >= MAX_INTERRUPTIONS)
        hs_window_size_give_up_operators(warning);
    scheduler->requested |= scheduler->open == HS_WINDOW_ON_SIGNAL;
    scheduler->seen_steps = 0; /* So that it is dropped. */
    int status = hs_windows_set_aside();
    scheduler->suspended = HS_WINDOW_NONE; /* The scheduler opens the next window between two steps. */
    return status;
}

static bool can_cut(void) {
    return hs_state.recording && recorder->lines.running && hs_state_on_training_thread() &&
           hs_windows_can_switch();
}

int hs_windows_enforce_limits(int64_t coming_operators) {
    if (can_cut() && hs_window_size_is_over_limit(coming_operators))
        return close_window_at(hs_now_ns(), true);
    return hs_py_error_status();
}

int hs_windows_before_backward(void) {
    if (!hs_state_runs_profiler() || !can_cut())
        return 0;
    int64_t operators = hs_window_size_forecast_backward();
    return PyErr_Occurred() ? -1 : hs_windows_enforce_limits(operators);
}

int hs_windows_before_update(PyObject *optimizer) {
    int64_t operators = 0;
    if (!hs_state_runs_profiler() || !can_cut())
        return 0;
    return hs_session_estimate_update(optimizer, &operators) < 0 ? -1 : hs_windows_enforce_limits(operators);
}

/* The hs_line_listener of every window. */
static int on_line_event(hs_line_event event, PyCodeObject *code, int line) {
    uint32_t function = hs_frames_function_of(code);
    if (function == HS_LIBRARY_CODE)
        return PyErr_Occurred() ? -1 : 1;
    hs_line_tracer *tracer = &recorder->lines;
    switch (event) {
    case HS_LINE_EVENT_CALL:
    case HS_LINE_EVENT_RESUME:
        hs_line_tracer_on_call(tracer, code, function, (uint32_t)hs_max(line, 0));
        break;
    case HS_LINE_EVENT_LEAVE: hs_line_tracer_leave(tracer, code); break;
    case HS_LINE_EVENT_LINE:
        if (line > 0)
            hs_line_tracer_on_line(tracer, code, (uint32_t)line);
        return hs_windows_enforce_limits(0);
    }
    return 0;
}

/* Opens the window in the recorder and starts tracing lines. With `enter_running`, the functions on the stack
 * are traced too, and not only those called from now on. Check PyErr_Occurred. */
static void start_tracing(hs_window_kind kind, bool has_trace, bool enter_running) {
    hs_window_size_take_nodes(); /* Earlier nodes are not this window's. */
    if (!hs_state.recording)
        return;
    hs_recorder_open_window(recorder, kind, has_trace);
    hs_window_size_begin();
    if (!hs_line_events_start(on_line_event))
        hs_log_metadata(&recorder->log, HS_META_WARNING, 0,
                        "a debugger or coverage tool was tracing, so operators have modules but no lines");
    else if (enter_running)
        hs_frames_enter_running();
    hs_line_tracer_caught_up(&recorder->lines);
}

/* Makes the scheduler behave as under --no-window. */
static void disable_windows(void) {
    scheduler->options.user_chose_window = true;
    scheduler->options.window_count = 0;
    scheduler->requested = false;
}

/* Opens a window, if the session agrees and can start torch's profiler. */
static int try_open_window(hs_window_kind kind) {
    if (hs_state.capture.is_open || hs_state.is_closing_window)
        return 0;
    bool has_trace = kind != HS_WINDOW_LINES_ONLY && !hs_state.without_operators;
    hs_open_outcome outcome = HS_WINDOW_NOT_NOW;
    bool in_overhead = hs_state_begin_overhead();
    hs_session_open_window(has_trace, &outcome);
    hs_state_end_overhead(in_overhead);
    if (outcome == HS_WINDOW_OPENED)
        start_tracing(kind, has_trace, true);
    else if (outcome == HS_WINDOW_NEVER && hs_state.recording)
        disable_windows();
    return hs_py_error_status();
}

static int end_job(void) {
    if (hs_session_reach_last_step() >= 0)
        PyErr_SetNone(PyExc_SystemExit);
    return -1;
}

int hs_windows_apply(hs_window_action action, int64_t now_ns) {
    if (action == HS_ACTION_END_JOB)
        return end_job();
    if (action == HS_ACTION_NONE || !hs_windows_can_switch())
        return 0;
    if (action == HS_ACTION_CLOSE) {
        bool main_follows = scheduler->open == HS_WINDOW_LINES_ONLY;
        if (close_window_at(now_ns, false) < 0)
            return -1;
        return main_follows && hs_state.recording ? try_open_window(HS_WINDOW_MAIN) : 0;
    }
    if (action == HS_ACTION_OPEN_LINES_ONLY && !hs_window_size_step_was_huge())
        return hs_py_error_status();
    return try_open_window((hs_window_kind)action);
}

/* Functions for Python, which _engine.pyi describes. */

HS_FUNCTION_NOARGS(open_window) {
    if (!hs_state.recording || scheduler->open || scheduler->options.user_chose_window ||
        hs_this_thread.compiled_depth || recorder->depth)
        Py_RETURN_NONE;
    hs_state.training_thread = PyThread_get_thread_ident();
    return hs_py_none_or_error(try_open_window(HS_WINDOW_INITIAL));
}

HS_FUNCTION_NOARGS(take_window) {
    if (!hs_state.recording || scheduler->open || !hs_windows_can_switch())
        Py_RETURN_NONE;
    return hs_py_none_or_error(try_open_window(HS_WINDOW_ON_SIGNAL));
}

HS_FUNCTION_NOARGS(close_window) {
    bool was_paused = !recorder->lines.running;
    return hs_py_none_or_error(close_window_at(was_paused ? recorder->window_end_ns : hs_now_ns(), false));
}

HS_FUNCTION_NOARGS(set_window_aside) {
    return hs_py_none_or_error(hs_windows_set_aside());
}

HS_FUNCTION(interrupt_window) {
    const char *warning;
    if (!PyArg_ParseTuple(args, "s", &warning))
        return NULL;
    bool is_in_backward = hs_state_on_training_thread() && hs_recorder_is_in(recorder, HS_SPAN_BACKWARD);
    if (!hs_state_runs_profiler() || is_in_backward || hs_state.capture.is_open)
        Py_RETURN_NONE;
    return hs_py_none_or_error(hs_windows_interrupt(warning));
}

HS_FUNCTION_NOARGS(resume_window) {
    if (!hs_state.recording || !scheduler->suspended)
        Py_RETURN_NONE;
    return hs_py_none_or_error(try_open_window(scheduler->suspended));
}

HS_FUNCTION_NOARGS(open_user_profiler_window) {
    uint32_t window_number = 0;
    if (hs_state.recording && hs_state_on_training_thread() &&
        hs_window_scheduler_wants_user_profiler(scheduler)) {
        start_tracing(HS_WINDOW_USER_PROFILER, true, true);
        window_number = scheduler->window_number;
    }
    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLong(window_number);
}

HS_FUNCTION_NOARGS(pause_window) {
    if (!hs_state.recording || !recorder->lines.running)
        Py_RETURN_NONE;
    hs_line_events_stop();
    /* The time since the last step ended belongs to the next step, which the window will not see. */
    bool after_whole_steps = scheduler->seen_steps && scheduler->between_steps;
    hs_recorder_stop_window(recorder, after_whole_steps ? hs_state.last_step_end_ns : hs_now_ns(), false);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(open_worker_window) {
    /* The first fetch may open files, so its window is provisional and the second replaces it. */
    hs_window_kind kind = scheduler->window_number ? HS_WINDOW_MAIN : HS_WINDOW_INITIAL;
    recorder->lines.no_timeline = true;
    start_tracing(kind, false, false);
    /* A worker has no spans, so the fetch is counted as a step by hand. */
    scheduler->seen_steps = 1;
    scheduler->seen_work = true;
    hs_line_tracer_enter(&recorder->lines, recorder, HS_SCOPE_SPAN, HS_SPAN_FETCH);
    return hs_py_none_or_error(hs_py_error_status());
}

int hs_windows_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(open_window, METH_NOARGS),
        HS_ENTRY(take_window, METH_NOARGS),
        HS_ENTRY(close_window, METH_NOARGS),
        HS_ENTRY(set_window_aside, METH_NOARGS),
        HS_ENTRY(interrupt_window, METH_VARARGS),
        HS_ENTRY(resume_window, METH_NOARGS),
        HS_ENTRY(open_user_profiler_window, METH_NOARGS),
        HS_ENTRY(pause_window, METH_NOARGS),
        HS_ENTRY(open_worker_window, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
