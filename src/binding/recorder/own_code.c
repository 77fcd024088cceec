#include "binding/recorder/own_code.h"

#include "binding/recorder/state.h"

#include <frameobject.h>

/* More frames than hotstep's Python needs, with torch's below it. */
enum { RECURSION_HEADROOM = 200 };

/* torch's switches, which _engine.pyi describes. Each is NULL until it is given, or if torch lacks it. */
static PyObject *disable_torch_function, *count_dispatch_modes, *disable_dispatch, *set_eval_frame;
static PyObject *enter_name, *exit_name; /* Interned. */

static PyObject *delayed_calls; /* A list of (function, args, kwargs), the oldest first. */

/* Signal handlers */

/* The handler gets the script's frame in place of hotstep's, which was its last argument. */
static int call_handler(PyObject *delayed) {
    PyObject *args = PyTuple_GET_ITEM(delayed, 1);
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    if (PyTuple_SetItem(args, PyTuple_GET_SIZE(args) - 1, Py_NewRef(frame ? frame : Py_None)) < 0)
        return -1;
    PyObject *result = PyObject_Call(PyTuple_GET_ITEM(delayed, 0), args, PyTuple_GET_ITEM(delayed, 2));
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* A pending call. The interpreter makes it on the main thread where it would run a handler, and raises its
 * exception there. If that is in hotstep's code again, leaving that code asks for another. */
static int run_delayed_handlers(void *Py_UNUSED(context)) {
    int status = 0;
    while (status == 0 && !hs_this_thread.in_own_code && PyList_GET_SIZE(delayed_calls)) {
        PyObject *delayed = Py_NewRef(PyList_GET_ITEM(delayed_calls, 0));
        status = PyList_SetSlice(delayed_calls, 0, 1, NULL);
        if (status == 0)
            status = call_handler(delayed);
        Py_DECREF(delayed);
    }
    if (status < 0 && PyList_GET_SIZE(delayed_calls))
        Py_AddPendingCall(run_delayed_handlers, NULL);
    return status;
}

/* The function may have other uses, as print and sys.exit do. A signal passes it a number and a frame. */
static bool is_for_signal(const hs_call *call) {
    Py_ssize_t count = hs_call_count(call);
    return count >= 2 && PyLong_Check(call->args[count - 2]) &&
           (PyFrame_Check(call->args[count - 1]) || call->args[count - 1] == Py_None);
}

PyObject *hs_own_code_delay_handler(hs_call *call) {
    if (!hs_this_thread.in_own_code || !is_for_signal(call))
        return hs_call_proceed(call);
    PyObject *args = hs_call_args(call);
    PyObject *delayed = args ? Py_BuildValue("(ONN)", call->function, args, hs_call_kwargs(call)) : NULL;
    int status = delayed ? PyList_Append(delayed_calls, delayed) : -1;
    Py_XDECREF(delayed);
    return hs_py_none_or_error(status);
}

void hs_own_code_drop_handlers(void) {
    if (PyList_SetSlice(delayed_calls, 0, PY_SSIZE_T_MAX, NULL) < 0)
        PyErr_Clear();
}

/* The interpreter's state */

static void add_recursion_headroom(PyThreadState *thread, int frames) {
#if PY_VERSION_HEX >= 0x030C0000
    thread->py_recursion_remaining += frames;
#elif PY_VERSION_HEX >= 0x030B0000
    thread->recursion_remaining += frames;
#else
    thread->recursion_depth -= frames;
#endif
}

static bool is_only_thread(PyThreadState *thread) {
    return PyInterpreterState_ThreadHead(PyThreadState_GetInterpreter(thread)) == thread &&
           !PyThreadState_Next(thread);
}

#if PY_VERSION_HEX < 0x030B0000
static void PyThreadState_EnterTracing(PyThreadState *thread) {
    thread->tracing++;
    thread->cframe->use_tracing = 0;
}

static void PyThreadState_LeaveTracing(PyThreadState *thread) {
    thread->tracing--;
    thread->cframe->use_tracing = !thread->tracing && (thread->c_tracefunc || thread->c_profilefunc);
}
#endif

/* torch's state. These calls fail only when memory runs out, and then hotstep's code runs unhidden. */

/* Returns the context manager, or NULL if `type` is NULL or it could not be entered. */
static PyObject *enter_guard(PyObject *type) {
    PyObject *guard = type ? PyObject_CallNoArgs(type) : NULL;
    PyObject *result = guard ? PyObject_CallMethodNoArgs(guard, enter_name) : NULL;
    if (!result) {
        Py_CLEAR(guard);
        PyErr_Clear();
    }
    Py_XDECREF(result);
    return guard;
}

static void leave_guard(PyObject *guard) {
    if (!guard)
        return;
    Py_XDECREF(PyObject_CallMethodObjArgs(guard, exit_name, Py_None, Py_None, Py_None, NULL));
    Py_DECREF(guard);
    PyErr_Clear();
}

/* Asking is ten times cheaper than disabling, and few scripts use a dispatch mode. */
static bool has_dispatch_mode(void) {
    PyObject *count = count_dispatch_modes ? PyObject_CallNoArgs(count_dispatch_modes) : NULL;
    bool has_any = count && PyObject_IsTrue(count) > 0;
    Py_XDECREF(count);
    PyErr_Clear();
    return has_any;
}

/* Returns the previous callback, or NULL. */
static PyObject *set_compiler(PyObject *callback) {
    PyObject *previous = set_eval_frame ? PyObject_CallOneArg(set_eval_frame, callback) : NULL;
    PyErr_Clear();
    return previous;
}

hs_own_code hs_own_code_enter(void) {
    assert(!PyErr_Occurred());
    if (hs_this_thread.in_own_code)
        return (hs_own_code){0};
    hs_this_thread.in_own_code = true;
    PyThreadState *thread = PyThreadState_Get();
    add_recursion_headroom(thread, RECURSION_HEADROOM);
    PyThreadState_EnterTracing(thread);
    hs_own_code entered = {.is_outermost = true};
    entered.has_disabled_gc = is_only_thread(thread) && PyGC_Disable();
    entered.compiler = set_compiler(Py_None);
    if (entered.compiler == Py_None) /* Nothing has changed. */
        Py_CLEAR(entered.compiler);
    entered.function_guard = enter_guard(disable_torch_function);
    entered.dispatch_guard = has_dispatch_mode() ? enter_guard(disable_dispatch) : NULL;
    return entered;
}

void hs_own_code_leave(hs_own_code *entered) {
    if (!entered->is_outermost)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    leave_guard(entered->dispatch_guard);
    leave_guard(entered->function_guard);
    if (entered->compiler) {
        Py_XDECREF(set_compiler(entered->compiler));
        Py_DECREF(entered->compiler);
    }
    PyErr_Restore(type, value, traceback);
    if (entered->has_disabled_gc)
        PyGC_Enable();
    PyThreadState *thread = PyThreadState_Get();
    PyThreadState_LeaveTracing(thread);
    add_recursion_headroom(thread, -RECURSION_HEADROOM);
    hs_this_thread.in_own_code = false;
    if (PyList_GET_SIZE(delayed_calls))
        Py_AddPendingCall(run_delayed_handlers, NULL);
}

PyObject *hs_own_code_call(PyObject *function, PyObject *const *args, size_t count) {
    hs_own_code entered = hs_own_code_enter();
    PyObject *result = PyObject_Vectorcall(function, args, count, NULL);
    hs_own_code_leave(&entered);
    return result;
}

/* Functions for Python, which _engine.pyi describes. */

static PyObject *call_as_own(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "expected a function to call");
    return hs_own_code_call(args[0], args + 1, (size_t)count - 1);
}

static void keep_unless_none(PyObject **variable, PyObject *value) {
    Py_XSETREF(*variable, value == Py_None ? NULL : Py_NewRef(value));
}

HS_FUNCTION(know_mode_switches) {
    PyObject *function_guard, *counter, *dispatch_guard;
    if (!PyArg_ParseTuple(args, "OOO", &function_guard, &counter, &dispatch_guard))
        return NULL;
    keep_unless_none(&disable_torch_function, function_guard);
    keep_unless_none(&count_dispatch_modes, counter);
    keep_unless_none(&disable_dispatch, dispatch_guard);
    Py_RETURN_NONE;
}

HS_FUNCTION_O(know_compiler_switch, function) {
    keep_unless_none(&set_eval_frame, function);
    Py_RETURN_NONE;
}

int hs_own_code_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(call_as_own, METH_FASTCALL),
        HS_ENTRY(know_mode_switches, METH_VARARGS),
        HS_ENTRY(know_compiler_switch, METH_O),
        {0},
    };
    enter_name = PyUnicode_InternFromString("__enter__");
    exit_name = enter_name ? PyUnicode_InternFromString("__exit__") : NULL;
    delayed_calls = exit_name ? PyList_New(0) : NULL;
    return delayed_calls ? PyModule_AddFunctions(module, functions) : -1;
}
