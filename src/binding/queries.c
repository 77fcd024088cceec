#include "binding/queries.h"

#include "render/report_output.h"
#include "render/top/shared_top.h"

/* The capsules' names. Arrow's PyCapsule interface prescribes the last. */
static const char results_name[] = "hotstep.results";
static const char top_name[] = "hotstep.top";
static const char stream_name[] = "arrow_array_stream";

hs_loaded_job *hs_py_queries_unwrap(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, results_name);
}

static void release_results(PyObject *capsule) {
    hs_loaded_job_release(hs_py_queries_unwrap(capsule));
}

static void release_top(PyObject *capsule) {
    hs_shared_top_release(PyCapsule_GetPointer(capsule, top_name));
}

static void release_stream(PyObject *capsule) {
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, stream_name);
    if (stream->release) /* A consumer that has taken the stream has cleared this. */
        stream->release(stream);
    free(stream);
}

/* Gives the table to a new capsule, or raises `err` if the table is NULL. */
static PyObject *wrap_top(hs_shared_top *table, const hs_error *err) {
    if (!table)
        return hs_py_raise(err);
    PyObject *capsule = PyCapsule_New(table, top_name, release_top);
    if (!capsule)
        hs_shared_top_release(table);
    return capsule;
}

HS_FUNCTION(load) {
    const char *path;
    long long since_ns;
    if (!PyArg_ParseTuple(args, "yL", &path, &since_ns))
        return NULL;
    hs_loaded_job *results;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_loaded_job_load(path, since_ns, &results, &err);
    PyEval_RestoreThread(thread);
    if (!results)
        return hs_py_raise(&err);
    PyObject *capsule = PyCapsule_New(results, results_name, release_results);
    if (!capsule)
        hs_loaded_job_release(results);
    return capsule;
}

HS_FUNCTION(top) {
    PyObject *capsule;
    const char *by, *sort;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(args, "Oszn", &capsule, &by, &sort, &limit))
        return NULL;
    const hs_loaded_job *results = hs_py_queries_unwrap(capsule);
    if (!results)
        return NULL;
    hs_shared_top *table;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_shared_top_of(results, by, sort, (size_t)limit, &table, &err);
    PyEval_RestoreThread(thread);
    return wrap_top(table, &err);
}

HS_FUNCTION(top_as_torch) {
    const char *path;
    int by_shape;
    if (!PyArg_ParseTuple(args, "yp", &path, &by_shape))
        return NULL;
    hs_shared_top *table;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_shared_top_as_torch(path, by_shape, &table, &err);
    PyEval_RestoreThread(thread);
    return wrap_top(table, &err);
}

static PyObject *render_top(hs_shared_top *table, const char *format_name) {
    hs_format format = 0;
    hs_error err;
    if (hs_choose_format(format_name, HS_FORMATS, &format, &err) != HS_OK)
        return hs_py_raise(&err);
    hs_text out = {0};
    hs_top_render(&table->top, format, &(hs_terminal){.out = &out});
    return hs_py_take_text(&out);
}

static PyObject *render_results(hs_loaded_job *results, const char *format_name) {
    hs_report_format format = 0;
    hs_error err;
    if (hs_choose_report_format(format_name, &format, &err) != HS_OK)
        return hs_py_raise(&err);
    hs_text out = {0};
    if (hs_report_output(results, format, &(hs_terminal){.out = &out}, &err) != HS_OK) {
        hs_text_free(&out);
        return hs_py_raise(&err);
    }
    return hs_py_take_text(&out);
}

HS_FUNCTION(render) {
    PyObject *capsule;
    const char *format_name;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &format_name))
        return NULL;
    if (PyCapsule_IsValid(capsule, top_name))
        return render_top(PyCapsule_GetPointer(capsule, top_name), format_name);
    hs_loaded_job *results = hs_py_queries_unwrap(capsule);
    return results ? render_results(results, format_name) : NULL;
}

HS_FUNCTION(stream) {
    PyObject *capsule;
    int events = 0;
    if (!PyArg_ParseTuple(args, "O|p", &capsule, &events))
        return NULL;
    bool is_top = PyCapsule_IsValid(capsule, top_name);
    void *source = PyCapsule_GetPointer(capsule, is_top ? top_name : results_name);
    if (!source)
        return NULL;
    struct ArrowArrayStream *out = calloc(1, sizeof *out);
    if (!out)
        return PyErr_NoMemory();
    PyObject *stream_capsule = PyCapsule_New(out, stream_name, release_stream);
    if (!stream_capsule) {
        free(out);
        return NULL;
    }
    bool ok = is_top ? hs_shared_top_stream(source, out) : hs_loaded_job_stream(source, events, out);
    if (ok)
        return stream_capsule;
    Py_DECREF(stream_capsule);
    return PyErr_NoMemory();
}

int hs_py_queries_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(load, METH_VARARGS),   HS_ENTRY(top, METH_VARARGS),    HS_ENTRY(top_as_torch, METH_VARARGS),
        HS_ENTRY(render, METH_VARARGS), HS_ENTRY(stream, METH_VARARGS), {0},
    };
    return PyModule_AddFunctions(module, functions);
}
