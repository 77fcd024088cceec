#include "binding/recorder/gc_timer.h"

#include "base/clock.h"
#include "binding/recorder/stall_events.h"

/* Automatic collections that are shorter than this are not logged. */
#define MIN_COLLECTION_NS (100 * HS_US)
enum { OLDEST_GENERATION = 2 };

static hs_recorder *const recorder = &hs_state.recorder;
static PyObject *gc_module;
static int64_t automatic_start_ns; /* When the automatic collection that is being timed began, or 0. */

/* Calls gc.get_count or gc.get_threshold, and returns the youngest generation's number, or 0 on failure. */
static long read_youngest_generation(const char *function) {
    PyObject *numbers = PyObject_CallMethod(gc_module, function, NULL);
    PyObject *first = numbers ? PySequence_GetItem(numbers, 0) : NULL;
    long number = first ? PyLong_AsLong(first) : 0;
    Py_XDECREF(first);
    Py_XDECREF(numbers);
    PyErr_Clear();
    return number;
}

/* Python collects automatically only when the count of young objects has passed its threshold. Any other
 * collection comes from gc.collect(). */
static bool is_explicit_collection(void) {
    long threshold = read_youngest_generation("get_threshold");
    return !PyGC_IsEnabled() || !threshold || read_youngest_generation("get_count") <= threshold;
}

static bool is_full_collection(PyObject *info) {
    PyObject *generation = PyDict_Check(info) ? PyDict_GetItemString(info, "generation") : NULL;
    return generation && PyLong_Check(generation) &&
           PyLong_AsUnsignedLongMask(generation) == OLDEST_GENERATION;
}

static int begin_collection(PyObject *info) {
    if (is_explicit_collection()) {
        automatic_start_ns = 0;
        return hs_stall_events_begin(HS_STALL_EXPLICIT_GC);
    }
    /* A full collection is long enough to be worth timing on the GPU's clock, which an open stall event does.
     */
    if (recorder->cuda_timer.cuda && is_full_collection(info))
        hs_recorder_begin_stall(recorder, HS_STALL_GC, hs_recorder_top_scope(recorder));
    automatic_start_ns = recorder->stall_start_ns ? 0 : hs_now_ns();
    return 0;
}

static void end_collection(void) {
    int64_t end_ns = hs_now_ns();
    hs_recorder_end_stall(recorder, HS_STALL_EXPLICIT_GC, end_ns);
    hs_recorder_end_stall(recorder, HS_STALL_GC, end_ns);
    if (automatic_start_ns && end_ns - automatic_start_ns >= MIN_COLLECTION_NS)
        hs_recorder_log_stall(recorder, HS_STALL_GC, hs_recorder_top_scope(recorder), automatic_start_ns,
                              end_ns);
    automatic_start_ns = 0;
}

/* The arguments are the phase, "start" or "stop", and a dict that describes the collection. */
static PyObject *time_collection(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!hs_state.recording || hs_this_thread.in_own_code || !hs_state_on_training_thread() || count < 2 ||
        !PyUnicode_Check(args[0]))
        Py_RETURN_NONE;
    if (PyUnicode_CompareWithASCIIString(args[0], "start") == 0)
        return hs_py_none_or_error(begin_collection(args[1]));
    end_collection();
    Py_RETURN_NONE;
}

int hs_gc_timer_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(time_collection, METH_FASTCALL), {0}};
    Py_XSETREF(gc_module, PyImport_ImportModule("gc"));
    return gc_module ? PyModule_AddFunctions(module, functions) : -1;
}
