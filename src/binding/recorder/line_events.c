#include "binding/recorder/line_events.h"

#include "binding/recorder/state.h"

#include <frameobject.h>

static hs_line_listener *active_listener; /* NULL while stopped. */

static bool is_listening(void) {
    return active_listener && hs_state_in_user_code() && hs_state_on_training_thread();
}

#if PY_VERSION_HEX < 0x030C0000

static int trace(PyObject *Py_UNUSED(object), PyFrameObject *frame, int what, PyObject *Py_UNUSED(arg)) {
    if (!active_listener) /* It was stopped from another thread. */
        PyEval_SetTrace(NULL, NULL);
    if ((what != PyTrace_CALL && what != PyTrace_LINE && what != PyTrace_RETURN) || !is_listening())
        return 0;
    PyCodeObject *code = PyFrame_GetCode(frame);
    int status;
    if (what == PyTrace_LINE)
        status = active_listener(HS_LINE_EVENT_LINE, code, PyFrame_GetLineNumber(frame));
    else if (what == PyTrace_RETURN)
        status = active_listener(HS_LINE_EVENT_LEAVE, code, 0);
    else if (code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR))
        status = active_listener(HS_LINE_EVENT_RESUME, code, PyFrame_GetLineNumber(frame));
    else
        status = active_listener(HS_LINE_EVENT_CALL, code, 0);
    Py_DECREF(code);
    return status < 0 ? -1 : 0;
}

bool hs_line_events_start(hs_line_listener *listener) {
    active_listener = NULL;
    Py_tracefunc current = PyThreadState_Get()->c_tracefunc;
    if (current && current != trace)
        return false;
    PyEval_SetTrace(trace, NULL);
    active_listener = listener;
    return true;
}

void hs_line_events_stop(void) {
    if (PyThreadState_Get()->c_tracefunc == trace) /* A debugger may have replaced the hook since. */
        PyEval_SetTrace(NULL, NULL);
    active_listener = NULL;
}

#else

static PyObject *monitoring, *disable; /* sys.monitoring, and its DISABLE. */
static int tool_id = -1;

/* Turns the listener's status into a callback's result. Returning DISABLE switches the event off at that
 * instruction, which Python allows only for some kinds of event. */
static PyObject *callback_result(int status, bool can_disable) {
    if (status < 0)
        return NULL;
    return Py_NewRef(status > 0 && can_disable ? disable : Py_None);
}

/* The line of the bytecode offset in args[index]. */
static int line_at(PyObject *const *args, int index) {
    return PyCode_Addr2Line((PyCodeObject *)args[0], (int)PyLong_AsLong(args[index]));
}

/* Defines a callback, whose arguments are (code, offset or line, ...). `line` is evaluated only for an event
 * that is delivered. */
#define CALLBACK(name, event, line, can_disable)                                                    \
    static PyObject *name(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count) {     \
        if (count < 2 || !PyCode_Check(args[0]) || !is_listening())                                 \
            Py_RETURN_NONE;                                                                         \
        return callback_result(active_listener(event, (PyCodeObject *)args[0], line), can_disable); \
    }

CALLBACK(on_start, HS_LINE_EVENT_CALL, 0, true)
CALLBACK(on_resume, HS_LINE_EVENT_RESUME, line_at(args, 1), true)
CALLBACK(on_throw, HS_LINE_EVENT_RESUME, line_at(args, 1), false)
CALLBACK(on_line, HS_LINE_EVENT_LINE, (int)PyLong_AsLong(args[1]), true)
CALLBACK(on_return, HS_LINE_EVENT_LEAVE, 0, true)
CALLBACK(on_unwind, HS_LINE_EVENT_LEAVE, 0, false)

/* A loop that fits on one line, such as a comprehension, gets no line event for each iteration. So a backward
 * jump within one line is delivered as a line event, and any other jump is switched off. The arguments are
 * (code, source offset, target offset). */
static PyObject *on_jump(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count) {
    if (count < 3 || !PyCode_Check(args[0]) || !is_listening())
        Py_RETURN_NONE;
    bool is_backward = PyLong_AsLong(args[2]) < PyLong_AsLong(args[1]);
    int line = is_backward ? line_at(args, 2) : -1;
    if (line <= 0 || line != line_at(args, 1))
        return Py_NewRef(disable);
    return callback_result(active_listener(HS_LINE_EVENT_LINE, (PyCodeObject *)args[0], line), true);
}

/* Each is named for its event in sys.monitoring.events. */
static PyMethodDef callbacks[] = {
    {"PY_START", HS_METHOD(on_start), METH_FASTCALL, NULL},
    {"PY_RESUME", HS_METHOD(on_resume), METH_FASTCALL, NULL},
    {"PY_THROW", HS_METHOD(on_throw), METH_FASTCALL, NULL},
    {"LINE", HS_METHOD(on_line), METH_FASTCALL, NULL},
    {"PY_RETURN", HS_METHOD(on_return), METH_FASTCALL, NULL},
    {"PY_YIELD", HS_METHOD(on_return), METH_FASTCALL, NULL},
    {"PY_UNWIND", HS_METHOD(on_unwind), METH_FASTCALL, NULL},
    {"JUMP", HS_METHOD(on_jump), METH_FASTCALL, NULL},
};

/* Releases a call's result, or clears its exception. Returns whether the call succeeded. */
static bool succeeded(PyObject *result) {
    if (!result) {
        PyErr_Clear();
        return false;
    }
    Py_DECREF(result);
    return true;
}

/* Registers a callback for its event, and adds the event to `event_set`. */
static bool register_callback(PyObject *events, PyMethodDef *callback, long *event_set) {
    PyObject *event = PyObject_GetAttrString(events, callback->ml_name);
    if (!event)
        return false;
    *event_set |= PyLong_AsLong(event);
    PyObject *function = PyCFunction_New(callback, NULL);
    bool ok =
        succeeded(PyObject_CallMethod(monitoring, "register_callback", "iON", tool_id, event, function));
    Py_DECREF(event);
    return ok;
}

static bool subscribe(void) {
    PyObject *events = PyObject_GetAttrString(monitoring, "events");
    long event_set = 0;
    bool ok = events != NULL;
    for (size_t i = 0; ok && i < HS_COUNT(callbacks); i++)
        ok = register_callback(events, &callbacks[i], &event_set);
    Py_XDECREF(events);
    return ok && succeeded(PyObject_CallMethod(monitoring, "set_events", "il", tool_id, event_set));
}

/* Takes one of the tool ids that Python does not reserve for a particular kind of tool. */
static bool claim_tool_id(void) {
    enum { FIRST_UNASSIGNED_ID = 3, LAST_UNASSIGNED_ID = 4 };
    for (int id = FIRST_UNASSIGNED_ID; tool_id < 0 && id <= LAST_UNASSIGNED_ID; id++)
        if (succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", id, "hotstep")))
            tool_id = id;
    return tool_id >= 0;
}

bool hs_line_events_start(hs_line_listener *listener) {
    if (!monitoring) {
        monitoring = Py_XNewRef(PySys_GetObject("monitoring"));
        disable = monitoring ? PyObject_GetAttrString(monitoring, "DISABLE") : NULL;
    }
    bool ok = disable && claim_tool_id() && subscribe();
    PyErr_Clear();
    if (ok)
        active_listener = listener;
    else
        hs_line_events_stop();
    return ok;
}

void hs_line_events_stop(void) {
    active_listener = NULL;
    if (tool_id < 0)
        return;
    succeeded(PyObject_CallMethod(monitoring, "set_events", "ii", tool_id, 0));
    succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "i", tool_id));
    tool_id = -1;
}

#endif
