/* Feeds the interpreter's calls, returns and lines to the recorder during a window: through sys.monitoring
 * where there is one, and else through the trace hook. No Python runs for an event. */
#include "binding/recorder/state.h"

#include <frameobject.h>

static hs_guest *const g = &hs_the_guest;

typedef enum { CALL, RESUME, LINE, LEAVE } event;

static bool is_listening(void) {
    return g->tracing && !g->busy && !g->blind && PyThread_get_thread_ident() == g->thread;
}

/* 1 if the code is a library's. */
static int deliver(event what, PyCodeObject *code, int line) {
    uint32_t function = hs_function_of(code);
    if (function == HS_NOT_USERS)
        return PyErr_Occurred() ? -1 : 1;
    hs_lines_tracer *lines = &g->recorder.lines;
    if (what == LEAVE)
        hs_lines_leave(lines, code);
    else if (what != LINE)
        hs_lines_call(lines, code, function, what == RESUME && line > 0 ? (uint32_t)line : 0);
    else if (line > 0)
        hs_lines_line(lines, code, (uint32_t)line);
    return what == LINE ? hs_guest_check_budget() : 0;
}

#if PY_VERSION_HEX < 0x030C0000

static int trace(PyObject *unused, PyFrameObject *frame, int what, PyObject *arg) {
    (void)unused, (void)arg;
    if ((what != PyTrace_CALL && what != PyTrace_LINE && what != PyTrace_RETURN) || !is_listening())
        return 0;
    PyCodeObject *code = PyFrame_GetCode(frame);
    bool resumes = code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    event kind = what == PyTrace_LINE ? LINE : what == PyTrace_RETURN ? LEAVE : resumes ? RESUME : CALL;
    int status = deliver(kind, code, kind == LINE || kind == RESUME ? PyFrame_GetLineNumber(frame) : 0);
    Py_DECREF(code);
    return status < 0 ? -1 : 0;
}

bool hs_tracer_start(void) {
    if (PyThreadState_Get()->c_tracefunc)
        return false;
    PyEval_SetTrace(trace, NULL);
    return true;
}

void hs_tracer_stop(void) {
    if (PyThreadState_Get()->c_tracefunc == trace) /* A debugger may have taken over since. */
        PyEval_SetTrace(NULL, NULL);
    g->tracing = false;
}

#else

static PyObject *monitoring, *disable;
static int tool = -1;

/* Each callback gets (code, offset or line, ...). A library's code is switched off where that is allowed. */
static PyObject *answer(int status, bool can_disable) {
    return status < 0 ? NULL : Py_NewRef(status && can_disable ? disable : Py_None);
}

static int line_at(PyObject *const *args, int index) {
    return PyCode_Addr2Line((PyCodeObject *)args[0], (int)PyLong_AsLong(args[index]));
}

#define CALLBACK(name, what, line, can_disable)                                                \
    static PyObject *name(PyObject *self, PyObject *const *args, Py_ssize_t count) {           \
        (void)self;                                                                            \
        bool wanted = count >= 2 && PyCode_Check(args[0]) && is_listening();                   \
        return answer(wanted ? deliver(what, (PyCodeObject *)args[0], line) : 0, can_disable); \
    }

CALLBACK(on_start, CALL, 0, true)
CALLBACK(on_resume, RESUME, line_at(args, 1), true)
CALLBACK(on_throw, RESUME, line_at(args, 1), false)
CALLBACK(on_line, LINE, (int)PyLong_AsLong(args[1]), true)
CALLBACK(on_return, LEAVE, 0, true)
CALLBACK(on_unwind, LEAVE, 0, false)

/* A loop that fits on one line, such as a comprehension, gets no line event as it goes round. */
static PyObject *on_jump(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    (void)self;
    if (count < 3 || !PyCode_Check(args[0]) || !is_listening())
        Py_RETURN_NONE;
    int line = PyLong_AsLong(args[2]) < PyLong_AsLong(args[1]) ? line_at(args, 2) : -1;
    return answer(line > 0 && line == line_at(args, 1) ? deliver(LINE, (PyCodeObject *)args[0], line) : 1,
                  true);
}

/* Each is named for its event. */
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

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    if (!result)
        PyErr_Clear();
    return result != NULL;
}

static bool subscribe(void) {
    PyObject *events = PyObject_GetAttrString(monitoring, "events");
    long wanted = 0;
    bool ok = events;
    for (size_t i = 0; ok && i < HS_COUNT(callbacks); i++) {
        PyObject *bit = PyObject_GetAttrString(events, callbacks[i].ml_name);
        wanted |= bit ? PyLong_AsLong(bit) : 0;
        ok = bit && succeeded(PyObject_CallMethod(monitoring, "register_callback", "iON", tool, bit,
                                                  PyCFunction_New(&callbacks[i], NULL)));
        Py_XDECREF(bit);
    }
    Py_XDECREF(events);
    return ok && succeeded(PyObject_CallMethod(monitoring, "set_events", "il", tool, wanted));
}

bool hs_tracer_start(void) {
    enum { FIRST_UNASSIGNED_TOOL = 3, LAST_UNASSIGNED_TOOL = 4 };
    if (!monitoring && (monitoring = Py_XNewRef(PySys_GetObject("monitoring"))))
        disable = PyObject_GetAttrString(monitoring, "DISABLE");
    for (int id = FIRST_UNASSIGNED_TOOL; disable && tool < 0 && id <= LAST_UNASSIGNED_TOOL; id++)
        if (succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", id, "hotstep")))
            tool = id;
    bool ok = tool >= 0 && subscribe();
    PyErr_Clear();
    if (!ok)
        hs_tracer_stop();
    return ok;
}

void hs_tracer_stop(void) {
    g->tracing = false;
    if (tool < 0)
        return;
    succeeded(PyObject_CallMethod(monitoring, "set_events", "ii", tool, 0));
    succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "i", tool));
    tool = -1;
}

#endif
