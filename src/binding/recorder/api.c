#include "binding/recorder/api.h"

#include "base/clock.h"
#include "binding/recorder/health.h"
#include "binding/recorder/lifecycle.h"
#include "binding/recorder/spans.h"
#include "binding/recorder/stall_events.h"
#include "binding/recorder/watchdog.h"
#include "binding/recorder/windows.h"

static hs_recorder *const recorder = &hs_state.recorder;

HS_FUNCTION_O(arm, session) {
    Py_XSETREF(hs_state.session, Py_NewRef(session));
    hs_state.armed = true;
    Py_RETURN_NONE;
}

HS_FUNCTION(start) {
    const char *path;
    int user_chose_window;
    long long window_start, window_count, stop_after_steps, stop_after_ns, optimizers;
    if (!PyArg_ParseTuple(args, "ypLLLLL", &path, &user_chose_window, &window_start, &window_count,
                          &stop_after_steps, &stop_after_ns, &optimizers))
        return NULL;
    hs_record_options options = {user_chose_window, window_start, window_count, stop_after_steps,
                                 stop_after_ns};
    if (hs_lifecycle_start(path, options, optimizers) < 0)
        return NULL;
    hs_windows_count_new_nodes(); /* Earlier nodes are not the first step's. */
    return hs_py_none_or_error(hs_py_error_status());
}

HS_FUNCTION_O(go_live, shows_phases) {
    hs_state.shows_phases = shows_phases == Py_True;
    hs_watchdog_start();
    Py_RETURN_NONE;
}

HS_FUNCTION_O(stop, owns_log) {
    bool is_forked_child = owns_log != Py_True;
    if (is_forked_child) /* The fork may have come from inside a callback, which will never return here. */
        hs_state.in_hook = false;
    hs_watchdog_stop(!is_forked_child);
    hs_lifecycle_stop(!is_forked_child);
    Py_RETURN_NONE;
}

/* Begins a span if it should be recorded. Returns 1 if it began, else 0 or -1. */
static int try_begin(hs_open_span span) {
    int status = hs_spans_should_record(span.kind);
    return status > 0 ? hs_spans_begin(span) : status;
}

HS_FUNCTION_NOARGS(mark) {
    int status = try_begin((hs_open_span){.kind = HS_SPAN_MARK});
    if (status > 0)
        status = hs_spans_end(hs_recorder_top(recorder)->start_ns, NULL);
    return hs_py_none_or_error(status);
}

HS_FUNCTION_NOARGS(count_optimizer) {
    hs_window_scheduler_optimizer_created(&recorder->scheduler);
    Py_RETURN_NONE;
}

HS_FUNCTION(begin_update) {
    PyObject *frame;
    unsigned optimizer_id;
    if (!PyArg_ParseTuple(args, "OI", &frame, &optimizer_id))
        return NULL;
    /* Updates that run inside a backward pass are part of that pass, so steps are counted by passes. */
    if (hs_recorder_is_in(recorder, HS_SPAN_BACKWARD))
        recorder->scheduler.optimizers = 0;
    int status = try_begin((hs_open_span){.kind = HS_SPAN_OPTIMIZER, .object_id = optimizer_id});
    if (status > 0)
        Py_XSETREF(hs_state.optimizer_frame, Py_NewRef(frame));
    return hs_py_none_or_error(status);
}

HS_FUNCTION(end_update) {
    PyObject *frame, *optimizer;
    if (!PyArg_ParseTuple(args, "OO", &frame, &optimizer))
        return NULL;
    int64_t end_ns = hs_now_ns();
    int64_t step = hs_state_current_step();
    if (!hs_recorder_is_in(recorder, HS_SPAN_OPTIMIZER) || !hs_state_on_training_thread())
        Py_RETURN_NONE;
    /* With no optimizer frame, the span belongs to a Hook such as the loss scaler's, which will end it. */
    bool owns_span = frame == hs_state.optimizer_frame;
    if (hs_state.optimizer_frame && !owns_span) /* This step() is nested in another optimizer's. */
        Py_RETURN_NONE;
    Py_CLEAR(hs_state.optimizer_frame);
    if (owns_span && hs_spans_end(end_ns, NULL) < 0)
        return NULL;
    return hs_py_none_or_error(hs_health_after_update(optimizer, step, end_ns - 1));
}

HS_FUNCTION(begin_compiled) {
    unsigned batch;
    if (!PyArg_ParseTuple(args, "I", &batch))
        return NULL;
    hs_open_span span = {
        .kind = HS_SPAN_FORWARD, .flags = HS_SPAN_NO_PROBE, .object_id = HS_NONE, .batch = batch};
    int begun = hs_state.compiled_depth ? 0 : try_begin(span);
    if (begun < 0)
        return NULL;
    hs_state.compiled_depth++;
    return PyBool_FromLong(begun);
}

HS_FUNCTION(end_compiled) {
    int begun;
    PyObject *compiled_optimizer;
    unsigned optimizer_id;
    if (!PyArg_ParseTuple(args, "pOI", &begun, &compiled_optimizer, &optimizer_id))
        return NULL;
    if (hs_state.compiled_depth > 0)
        hs_state.compiled_depth--;
    hs_open_span *top = hs_state.recording ? hs_recorder_top(recorder) : NULL;
    if (!begun || !top || top->kind != HS_SPAN_FORWARD)
        Py_RETURN_NONE;
    int64_t end_ns = hs_now_ns();
    /* The step of the update to sample. An uncompiled update inside the call has ended its step already. */
    int64_t step = recorder->scheduler.steps_ended;
    if (compiled_optimizer != Py_None) {
        /* An update that was compiled into the call shows only now. The span's latest piece was its work. */
        *top = (hs_open_span){.kind = HS_SPAN_OPTIMIZER,
                              .scope = HS_NONE,
                              .object_id = optimizer_id,
                              .start_ns = top->start_ns};
        Py_XSETREF(hs_state.unsampled_optimizer, Py_NewRef(compiled_optimizer));
        hs_state.last_update_ns = end_ns - 1;
        step++;
    }
    PyObject *optimizer = hs_state.unsampled_optimizer;
    hs_state.unsampled_optimizer = NULL;
    int status = hs_spans_end(end_ns, NULL);
    if (status == 0 && optimizer)
        status = hs_health_after_update(optimizer, step, hs_state.last_update_ns);
    Py_XDECREF(optimizer);
    return hs_py_none_or_error(status);
}

HS_FUNCTION_NOARGS(begin_wait) {
    if (!hs_recorder_is_in(recorder, HS_SPAN_BACKWARD))
        Py_RETURN_NONE;
    return hs_py_none_or_error(hs_stall_events_begin(HS_STALL_WAIT));
}

int hs_api_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(arm, METH_O),
        HS_ENTRY(start, METH_VARARGS),
        HS_ENTRY(go_live, METH_O),
        HS_ENTRY(stop, METH_O),
        HS_ENTRY(mark, METH_NOARGS),
        HS_ENTRY(count_optimizer, METH_NOARGS),
        HS_ENTRY(begin_update, METH_VARARGS),
        HS_ENTRY(end_update, METH_VARARGS),
        HS_ENTRY(begin_compiled, METH_VARARGS),
        HS_ENTRY(end_compiled, METH_VARARGS),
        HS_ENTRY(begin_wait, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
