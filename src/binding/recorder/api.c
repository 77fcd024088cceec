#include "binding/recorder/api.h"

#include "binding/recorder/compiled_calls.h"
#include "binding/recorder/lifecycle.h"
#include "binding/recorder/own_code.h"
#include "binding/recorder/spans.h"
#include "binding/recorder/stall_events.h"
#include "binding/recorder/watchdog.h"
#include "binding/recorder/window_size.h"
#include "record/restart.h"
#include "system/self.h"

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
    hs_earlier_numbers earlier = recorder->earlier;
    hs_window_size_take_nodes(); /* Earlier nodes are not the first step's. */
    return PyErr_Occurred() ? NULL : Py_BuildValue("(II)", earlier.modules, earlier.loaders);
}

HS_FUNCTION_O(go_live, shows_phases) {
    hs_state.shows_phases = shows_phases == Py_True;
    hs_watchdog_start();
    Py_RETURN_NONE;
}

HS_FUNCTION_O(stop, owns_log) {
    bool is_forked_child = owns_log != Py_True;
    hs_watchdog_stop(!is_forked_child);
    hs_lifecycle_stop(!is_forked_child);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(before_fork) {
    hs_watchdog_pause();
    Py_RETURN_NONE;
}

HS_FUNCTION_O(after_fork, is_child) {
    if (is_child == Py_True) {
        hs_own_code_drop_handlers();
        hs_compiled_calls_after_fork();
    } else {
        hs_watchdog_resume();
    }
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(before_exec) {
    if (hs_state.recording)
        hs_restart_announce(recorder);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(mark) {
    int status = hs_spans_should_record(HS_SPAN_MARK);
    if (status > 0)
        status = hs_spans_begin((hs_open_span){.kind = HS_SPAN_MARK});
    if (status > 0)
        status = hs_spans_end(hs_recorder_top(recorder)->start_ns, NULL);
    return hs_py_none_or_error(status);
}

HS_FUNCTION_NOARGS(count_optimizer) {
    hs_window_scheduler_optimizer_created(&recorder->scheduler);
    Py_RETURN_NONE;
}

HS_FUNCTION_O(optimizer_id, optimizer) {
    return PyLong_FromUnsignedLong(hs_spans_optimizer_id(optimizer));
}

HS_FUNCTION_NOARGS(peak_resident_bytes) {
    return PyLong_FromLongLong(hs_peak_resident_bytes());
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
        HS_ENTRY(before_fork, METH_NOARGS),
        HS_ENTRY(after_fork, METH_O),
        HS_ENTRY(before_exec, METH_NOARGS),
        HS_ENTRY(mark, METH_NOARGS),
        HS_ENTRY(count_optimizer, METH_NOARGS),
        HS_ENTRY(optimizer_id, METH_O),
        HS_ENTRY(peak_resident_bytes, METH_NOARGS),
        HS_ENTRY(begin_wait, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
