#include "binding/recorder/stranded_profiler.h"

#include "binding/recorder/session.h"

static bool is_stop_pending; /* The main thread has been asked, and may be asleep. */

static int try_to_stop_stranded(void) {
    bool has_stopped = false;
    if (!hs_state.has_stranded_profiler || !hs_state_in_user_code())
        return 0;
    int status = hs_session_stop_stranded_profiler(&has_stopped);
    hs_state.has_stranded_profiler = status > 0 && !has_stopped;
    return status < 0 ? -1 : 0;
}

/* A pending call. */
static int stop_on_main_thread(void *Py_UNUSED(context)) {
    is_stop_pending = false;
    return try_to_stop_stranded();
}

static void ask_main_thread(void) {
    if (!is_stop_pending)
        is_stop_pending = Py_AddPendingCall(stop_on_main_thread, NULL) == 0;
}

int hs_stranded_profiler_stop(void) {
    int status = try_to_stop_stranded();
    if (hs_state.has_stranded_profiler)
        ask_main_thread();
    return status;
}

HS_FUNCTION_NOARGS(strand_profiler) {
    hs_state.has_stranded_profiler = true;
    ask_main_thread();
    Py_RETURN_NONE;
}

int hs_stranded_profiler_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(strand_profiler, METH_NOARGS), {0}};
    return PyModule_AddFunctions(module, functions);
}
