/* The statistics of tensors, which Python describes and keeps alive. */
#include "binding/binding.h"

#include "base/threads.h"
#include "base/vec.h"
#include "tensor/stats.h"

#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

static PyObject *stats_tuple(const hs_moments *m) {
    hs_stats s = hs_stats_of(m);
    return Py_BuildValue("(ddddddLLLL)", s.norm, s.mean, s.deviation, m->finite ? m->least : NAN,
                         m->finite ? m->most : NAN, s.mean_magnitude,
                         (long long)m->finite + m->nans + m->infinities, (long long)m->zeros,
                         (long long)m->nans, (long long)m->infinities);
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

typedef HS_VEC(int64_t) numbers;

static bool append_all(numbers *all, PyObject *tuple) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (!hs_vec_push(all, PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i))))
            return PyErr_NoMemory();
    return !PyErr_Occurred();
}

/* Its sizes, then its strides, go to the end of `shapes`. */
static bool parse_view(PyObject *view, hs_tensor *t, numbers *shapes) {
    unsigned long long address;
    long long zeros;
    int dtype;
    PyObject *sizes, *strides;
    if (!PyArg_ParseTuple(view, "KiO!O!L", &address, &dtype, &PyTuple_Type, &sizes, &PyTuple_Type, &strides,
                          &zeros))
        return false;
    if (dtype < 0 || dtype >= HS_DTYPES || PyTuple_GET_SIZE(sizes) > HS_MOST_DIMENSIONS ||
        PyTuple_GET_SIZE(sizes) != PyTuple_GET_SIZE(strides))
        return PyErr_Format(PyExc_ValueError, "cannot measure a tensor of that kind or shape");
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives it so. */
    *t = (hs_tensor){(const void *)(uintptr_t)address, dtype, (int)PyTuple_GET_SIZE(sizes),
                     .unstored_zeros = zeros};
    if (!append_all(shapes, sizes) || !append_all(shapes, strides))
        return false;
    bool is_empty = false;
    for (int d = 1; d <= t->dimensions; d++)
        is_empty |= !shapes->at[shapes->len - (size_t)t->dimensions - (size_t)d];
    return address || is_empty ||
           PyErr_Format(PyExc_ValueError, "cannot measure a tensor that has no memory");
}

typedef struct {
    void *(*work)(void *);
    void *context;
} task;

static void do_task(void *context) {
    ((task *)context)->work(((task *)context)->context);
}

/* After an operator, torch's OpenMP threads spin for milliseconds, and would hold the cores against any of
 * ours. So they get the work, except in a forked child, where they are gone. A smaller team than torch's
 * would make the runtime end the rest. */
static unsigned torchs_threads;
static pid_t first_pid;

static void borrow_torchs_threads(unsigned count, void *(*work)(void *), void *context) {
    typedef void parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags);
    parallel *run =
        count > 1 && getpid() == first_pid ? (parallel *)dlsym(RTLD_DEFAULT, "GOMP_parallel") : NULL;
    if (run)
        run(do_task, &(task){work, context}, torchs_threads, 0);
    else
        hs_run_threads(count, work, context);
}

/* The GIL is kept, so that no other thread can free what is being read. */
HS_FUNCTION(measure) {
    PyObject *views;
    if (!PyArg_ParseTuple(args, "O!I", &PyList_Type, &views, &torchs_threads))
        return NULL;
    Py_ssize_t count = PyList_GET_SIZE(views);
    hs_tensor *tensors = hs_new(hs_tensor, count);
    hs_moments *moments = hs_new(hs_moments, count);
    numbers shapes = {0};
    bool ok = tensors && moments && hs_vec_reserve(&shapes, 1);
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_view(PyList_GET_ITEM(views, i), &tensors[i], &shapes);
    for (Py_ssize_t i = 0, at = 0; ok && i < count; at += 2 * tensors[i++].dimensions) {
        tensors[i].sizes = shapes.at + at;
        tensors[i].strides = tensors[i].sizes + tensors[i].dimensions;
    }
    ok = ok && hs_tensors_measure(tensors, (size_t)count, borrow_torchs_threads, torchs_threads, moments);
    PyObject *result = ok ? stats_list(moments, count) : PyErr_Occurred() ? NULL : PyErr_NoMemory();
    hs_vec_free(&shapes);
    free(tensors);
    free(moments);
    return result;
}

HS_FUNCTION(merge) {
    enum { FINITE, ZEROS, INFINITIES, LEAST, MOST, SUM, MAGNITUDES, SQUARES, SCATTER, COLUMNS };
    unsigned long long address;
    long long rows, stored, zeros;
    if (!PyArg_ParseTuple(args, "KLLL", &address, &rows, &stored, &zeros))
        return NULL;
    hs_moments sum = {0};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    for (const double *row = (const double *)(uintptr_t)address; rows-- > 0; row += COLUMNS)
        hs_moments_add(&sum, &(hs_moments){(int64_t)row[FINITE], (int64_t)row[ZEROS], 0,
                                           (int64_t)row[INFINITIES], row[LEAST], row[MOST], row[SUM],
                                           row[MAGNITUDES], row[SQUARES], row[SCATTER]});
    sum.nans = stored - sum.finite - sum.infinities;
    hs_moments_add_zeros(&sum, zeros);
    return stats_tuple(&sum);
}

HS_FUNCTION(instances) {
    PyObject *objects, *type;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &objects, &PyType_Type, &type))
        return NULL;
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < PyList_GET_SIZE(objects); i++)
        if (PyObject_TypeCheck(PyList_GET_ITEM(objects, i), (PyTypeObject *)type) &&
            PyList_Append(found, PyList_GET_ITEM(objects, i)) < 0)
            Py_CLEAR(found);
    return found;
}

int hs_py_add_tensors(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(measure, METH_VARARGS),
                                      HS_ENTRY(merge, METH_VARARGS),
                                      HS_ENTRY(instances, METH_VARARGS),
                                      {0}};
    first_pid = getpid();
    return PyModule_AddFunctions(module, functions);
}
