#include "binding/tensors.h"

#include "base/threads.h"
#include "base/vec.h"
#include "tensor/stats.h"

#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

/* Builds a tuple with the fields of Stats in _torch/tensor_stats.py. */
static PyObject *stats_tuple(const hs_moments *m) {
    hs_tensor_stats s = hs_tensor_stats_of(m);
    double min = m->finite ? m->min : NAN;
    double max = m->finite ? m->max : NAN;
    long long count = (long long)m->finite + m->nans + m->infinities;
    return Py_BuildValue("(ddddddLLLL)", s.norm, s.mean, s.deviation, min, max, s.mean_magnitude, count,
                         (long long)m->zeros, (long long)m->nans, (long long)m->infinities);
}

static PyObject *stats_list(const hs_moments *moments, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *stats = stats_tuple(&moments[i]);
        if (stats)
            PyList_SET_ITEM(list, i, stats);
        else
            Py_CLEAR(list);
    }
    return list;
}

typedef HS_VEC(int64_t) int_vec;

/* Appends a tuple of ints. Returns false with an exception set on failure. */
static bool append_ints(int_vec *ints, PyObject *tuple) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        int64_t value = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
        if (!hs_vec_push(ints, value)) {
            PyErr_NoMemory();
            return false;
        }
    }
    return !PyErr_Occurred();
}

/* Fills in `tensor` but for its sizes and strides, which are appended to `shapes` in that order. Returns
 * false with an exception set on failure. */
static bool parse_view(PyObject *view, hs_tensor *tensor, int_vec *shapes) {
    unsigned long long address;
    long long unstored_zeros;
    int dtype;
    PyObject *sizes, *strides;
    if (!PyArg_ParseTuple(view, "KiO!O!L", &address, &dtype, &PyTuple_Type, &sizes, &PyTuple_Type, &strides,
                          &unstored_zeros))
        return false;
    Py_ssize_t dimensions = PyTuple_GET_SIZE(sizes);
    if (dtype < 0 || dtype >= HS_DTYPES || dimensions > HS_MAX_TENSOR_DIMS ||
        dimensions != PyTuple_GET_SIZE(strides)) {
        PyErr_SetString(PyExc_ValueError, "cannot measure a tensor of that kind or shape");
        return false;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives the address as an integer. */
    const void *data = (const void *)(uintptr_t)address;
    *tensor = (hs_tensor){data, dtype, (int)dimensions, .unstored_zeros = unstored_zeros};
    size_t first_size = shapes->len;
    if (!append_ints(shapes, sizes) || !append_ints(shapes, strides))
        return false;
    bool is_empty = false;
    for (size_t d = 0; d < (size_t)dimensions; d++)
        is_empty |= shapes->at[first_size + d] == 0;
    if (!data && !is_empty) {
        PyErr_SetString(PyExc_ValueError, "cannot measure a tensor that has no memory");
        return false;
    }
    return true;
}

/* Fills in a tensor for each view in the list. Their sizes and strides point into `shapes`. */
static bool parse_views(PyObject *views, hs_tensor *tensors, size_t count, int_vec *shapes) {
    for (size_t i = 0; i < count; i++)
        if (!parse_view(PyList_GET_ITEM(views, i), &tensors[i], shapes))
            return false;
    const int64_t *next = shapes->at; /* Only now has the vector stopped moving. */
    for (size_t i = 0; i < count; i++) {
        tensors[i].sizes = next;
        tensors[i].strides = next + tensors[i].dimensions;
        next += 2 * tensors[i].dimensions;
    }
    assert(next == shapes->at + shapes->len);
    return true;
}

typedef struct {
    void *(*work)(void *);
    void *context;
} task;

/* Adapts a pthread's function to the signature that OpenMP calls. */
static void run_task(void *context) {
    const task *t = context;
    t->work(t->context);
}

static unsigned torch_threads; /* The size of torch's OpenMP team, as of the latest call of measure(). */
static pid_t importing_pid;    /* The process that imported the module; any other is a forked child. */

/* After an operator, torch's OpenMP threads spin for milliseconds, and would compete with new threads for the
 * cores. So they get the work, except in a forked child, where they no longer exist. The whole team is used,
 * because asking for a smaller one would make the runtime end the other threads. */
static void run_on_torch_threads(unsigned count, void *(*work)(void *), void *context) {
    typedef void gomp_parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags);
    gomp_parallel *run_parallel = NULL;
    if (count > 1 && getpid() == importing_pid)
        run_parallel = (gomp_parallel *)dlsym(RTLD_DEFAULT, "GOMP_parallel");
    if (run_parallel)
        run_parallel(run_task, &(task){work, context}, torch_threads, 0);
    else
        hs_run_threads(count, work, context);
}

/* Keeps the GIL, so that no other thread can free a tensor while it is being read. */
HS_FUNCTION(measure) {
    PyObject *views;
    if (!PyArg_ParseTuple(args, "O!I", &PyList_Type, &views, &torch_threads))
        return NULL;
    Py_ssize_t count = PyList_GET_SIZE(views);
    hs_tensor *tensors = hs_new(hs_tensor, count);
    hs_moments *moments = hs_new(hs_moments, count);
    int_vec shapes = {0};
    bool ok = tensors && moments && hs_vec_reserve(&shapes, 1) &&
              parse_views(views, tensors, (size_t)count, &shapes) &&
              hs_tensors_measure(tensors, (size_t)count, run_on_torch_threads, torch_threads, moments);
    PyObject *result = NULL;
    if (ok)
        result = stats_list(moments, count);
    else if (!PyErr_Occurred())
        PyErr_NoMemory();
    hs_vec_free(&shapes);
    free(tensors);
    free(moments);
    return result;
}

/* Combines the moments that torch computed on a GPU for the rows of one tensor. */
HS_FUNCTION(merge) {
    enum { FINITE, ZEROS, INFINITIES, MINIMUM, MAXIMUM, SUM, MAGNITUDES, SQUARES, SCATTER, COLUMNS };
    unsigned long long address;
    long long rows, stored, unstored_zeros;
    if (!PyArg_ParseTuple(args, "KLLL", &address, &rows, &stored, &unstored_zeros))
        return NULL;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives the address as an integer. */
    const double *table = (const double *)(uintptr_t)address;
    hs_moments sum = {0};
    for (long long i = 0; i < rows; i++) {
        const double *row = table + i * COLUMNS;
        hs_moments_add(&sum, &(hs_moments){(int64_t)row[FINITE], (int64_t)row[ZEROS], 0,
                                           (int64_t)row[INFINITIES], row[MINIMUM], row[MAXIMUM], row[SUM],
                                           row[MAGNITUDES], row[SQUARES], row[SCATTER]});
    }
    sum.nans = stored - sum.finite - sum.infinities; /* The rows' own counts would include their padding. */
    hs_moments_add_zeros(&sum, unstored_zeros);
    return stats_tuple(&sum);
}

HS_FUNCTION(instances) {
    PyObject *objects, *type;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &objects, &PyType_Type, &type))
        return NULL;
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        if (PyObject_TypeCheck(object, (PyTypeObject *)type) && PyList_Append(found, object) < 0)
            Py_CLEAR(found);
    }
    return found;
}

int hs_py_tensors_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(measure, METH_VARARGS),
                                      HS_ENTRY(merge, METH_VARARGS),
                                      HS_ENTRY(instances, METH_VARARGS),
                                      {0}};
    importing_pid = getpid();
    return PyModule_AddFunctions(module, functions);
}
