/* Loading and querying. Results and tables cross into Python as capsules, which hotstep/_profile.py wraps. */
#include "binding/binding.h"

#include "render/report_output.h"
#include "render/top/shared_top.h"

static const char results_name[] = "hotstep.results", top_name[] = "hotstep.top",
                  stream_name[] = "arrow_array_stream";

hs_results *hs_py_results(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, results_name);
}

static void drop_results(PyObject *capsule) {
    hs_results_release(hs_py_results(capsule));
}

static void drop_top(PyObject *capsule) {
    hs_shared_top_release(PyCapsule_GetPointer(capsule, top_name));
}

static void drop_stream(PyObject *capsule) {
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, stream_name);
    if (stream->release)
        stream->release(stream);
    free(stream);
}

PyObject *hs_py_take_text(hs_text *text) {
    PyObject *string = text->failed
                           ? PyErr_NoMemory()
                           : PyUnicode_FromStringAndSize(hs_text_string(text), (Py_ssize_t)text->len);
    hs_text_free(text);
    return string;
}

static PyObject *take_top(hs_shared_top *shared, const hs_error *err) {
    PyObject *capsule = shared ? PyCapsule_New(shared, top_name, drop_top) : hs_py_raise(err);
    if (shared && !capsule)
        hs_shared_top_release(shared);
    return capsule;
}

static PyObject *load(PyObject *module, PyObject *args) {
    (void)module;
    const char *path;
    long long since_ns;
    if (!PyArg_ParseTuple(args, "yL", &path, &since_ns))
        return NULL;
    hs_results *results;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_results_load(path, since_ns, &results, &err);
    PyEval_RestoreThread(thread);
    PyObject *capsule = results ? PyCapsule_New(results, results_name, drop_results) : hs_py_raise(&err);
    if (results && !capsule)
        hs_results_release(results);
    return capsule;
}

static PyObject *top(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule;
    const char *by, *sort;
    Py_ssize_t limit;
    const hs_results *results =
        PyArg_ParseTuple(args, "Oszn", &capsule, &by, &sort, &limit) ? hs_py_results(capsule) : NULL;
    if (!results)
        return NULL;
    hs_shared_top *shared;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_results_top(results, by, sort, (size_t)limit, &shared, &err);
    PyEval_RestoreThread(thread);
    return take_top(shared, &err);
}

static PyObject *top_as_torch(PyObject *module, PyObject *args) {
    (void)module;
    const char *path;
    int by_shape;
    if (!PyArg_ParseTuple(args, "yp", &path, &by_shape))
        return NULL;
    hs_shared_top *shared;
    hs_error err;
    PyThreadState *thread = PyEval_SaveThread();
    hs_top_as_torch(path, by_shape, &shared, &err);
    PyEval_RestoreThread(thread);
    return take_top(shared, &err);
}

static PyObject *render(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule;
    const char *word;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &word))
        return NULL;
    bool is_top = PyCapsule_IsValid(capsule, top_name);
    void *subject = PyCapsule_GetPointer(capsule, is_top ? top_name : results_name);
    hs_format format = 0;
    hs_report_format report_format = 0;
    hs_error err;
    if (!subject || (is_top ? hs_choose_format(word, HS_FORMATS, &format, &err)
                            : hs_choose_report_format(word, &report_format, &err)) != HS_OK)
        return subject ? hs_py_raise(&err) : NULL;
    hs_text out = {0};
    if (is_top) {
        hs_top_render(&((hs_shared_top *)subject)->top, format, &(hs_terminal){.out = &out});
    } else if (hs_results_render(subject, report_format, &(hs_terminal){.out = &out}, &err) != HS_OK) {
        hs_text_free(&out);
        return hs_py_raise(&err);
    }
    return hs_py_take_text(&out);
}

static PyObject *stream(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule;
    int events = 0;
    if (!PyArg_ParseTuple(args, "O|p", &capsule, &events))
        return NULL;
    bool is_top = PyCapsule_IsValid(capsule, top_name);
    void *subject = PyCapsule_GetPointer(capsule, is_top ? top_name : results_name);
    if (!subject)
        return NULL;
    struct ArrowArrayStream *out = calloc(1, sizeof *out);
    PyObject *result = out ? PyCapsule_New(out, stream_name, drop_stream) : PyErr_NoMemory();
    if (!result) {
        free(out);
        return NULL;
    }
    if (is_top ? hs_shared_top_stream(subject, out) : hs_results_stream(subject, events, out))
        return result;
    Py_DECREF(result);
    return PyErr_NoMemory();
}

int hs_py_add_results(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load", load, METH_VARARGS, NULL},
        {"top", top, METH_VARARGS, NULL},
        {"top_as_torch", top_as_torch, METH_VARARGS, NULL},
        {"render", render, METH_VARARGS, NULL},
        {"stream", stream, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
