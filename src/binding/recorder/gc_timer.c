/* Times the garbage collector. This is C because the compiler would trace a Python callback that fired in its
 * code. */
#include "binding/recorder/state.h"

#include "base/clock.h"

#define SHORTEST_NS (100 * HS_US)

static hs_guest *const g = &hs_the_guest;
static PyObject *gc_module;
static int64_t started_ns; /* Of a collection that Python chose to make; else 0. */

static long youngest(const char *function) {
    PyObject *numbers = PyObject_CallMethod(gc_module, function, NULL),
             *first = numbers ? PySequence_GetItem(numbers, 0) : NULL;
    long number = first ? PyLong_AsLong(first) : 0;
    Py_XDECREF(first);
    Py_XDECREF(numbers);
    PyErr_Clear();
    return number;
}

/* Python collects by itself only when the count of young objects has passed its threshold. */
static bool was_asked_for(void) {
    long threshold = youngest("get_threshold");
    return !PyGC_IsEnabled() || !threshold || youngest("get_count") <= threshold;
}

/* Takes the phase, and a dict that it has no use for. */
static PyObject *time_collection(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!g->recording || g->busy || PyThread_get_thread_ident() != g->thread || !count ||
        !PyUnicode_Check(args[0]))
        Py_RETURN_NONE;
    hs_recorder *r = &g->recorder;
    if (PyUnicode_CompareWithASCIIString(args[0], "start") == 0) {
        bool asked = was_asked_for();
        started_ns = asked || r->episode_start_ns ? 0 : hs_now_ns();
        return hs_none_unless(asked ? hs_guest_begin_episode(HS_EPISODE_ASKED_COLLECTION) : 0);
    }
    int64_t end_ns = hs_now_ns();
    hs_recorder_end_episode(r, HS_EPISODE_ASKED_COLLECTION, end_ns);
    if (started_ns && end_ns - started_ns >= SHORTEST_NS)
        hs_recorder_log_episode(r, HS_EPISODE_COLLECTION, r->depth ? hs_recorder_top(r)->scope : HS_NONE,
                                started_ns, end_ns);
    started_ns = 0;
    Py_RETURN_NONE;
}

int hs_py_add_garbage(PyObject *module) {
    static PyMethodDef functions[] = {{"time_collection", HS_METHOD(time_collection), METH_FASTCALL, NULL},
                                      {0}};
    Py_XSETREF(gc_module, PyImport_ImportModule("gc"));
    return gc_module ? PyModule_AddFunctions(module, functions) : -1;
}
