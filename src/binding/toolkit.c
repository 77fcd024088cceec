#include "binding/toolkit.h"

#include "base/units.h"
#include "diagnose/hyperparameters.h"
#include "render/system.h"

#include <unistd.h>

HS_FUNCTION(read_system) {
    long long pause_ns;
    const char *path;
    if (!PyArg_ParseTuple(args, "Ly", &pause_ns, &path))
        return NULL;
    hs_system system = {.space = hs_disk_space_read(path)};
    hs_text out = {0};
    PyThreadState *thread = PyEval_SaveThread();
    if (hs_snapshot_measure(&system.snapshot, pause_ns))
        hs_system_json(&system, &out);
    else
        out.failed = true;
    hs_snapshot_close(&system.snapshot);
    PyEval_RestoreThread(thread);
    return hs_py_take_text(&out);
}

HS_FUNCTION_NOARGS(count_gpus) {
    hs_gpus gpus;
    bool ok = hs_gpus_open(&gpus);
    size_t count = gpus.list.len;
    hs_gpus_close(&gpus);
    return ok ? PyLong_FromSize_t(count) : PyErr_NoMemory();
}

HS_FUNCTION_NOARGS(resident_bytes) {
    hs_process self = {0};
    hs_process_read(getpid(), &self);
    return PyLong_FromLongLong(self.rss_bytes);
}

HS_FUNCTION(format_size) {
    long long bytes;
    if (!PyArg_ParseTuple(args, "L", &bytes))
        return NULL;
    return PyUnicode_FromString(bytes ? hs_size(bytes).text : "0 B");
}

HS_FUNCTION(format_duration) {
    long long ns;
    if (!PyArg_ParseTuple(args, "L", &ns))
        return NULL;
    return PyUnicode_FromString(ns ? hs_duration(ns).text : "0 s");
}

HS_FUNCTION(safe_text) {
    const char *text;
    hs_text out = {0};
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    hs_put_safe(&(hs_terminal){.out = &out}, text, 0);
    return hs_py_take_text(&out);
}

/* Builds the result of advise_setup(). */
static PyObject *build_advice(const hs_hyper_advice *a) {
    PyObject *suggested = Py_BuildValue("(ldlss)", a->suggested.batch_size, a->suggested.learning_rate,
                                        a->suggested.epochs, a->optimizer, a->scheduler);
    PyObject *reasons = Py_BuildValue("(sssss)", a->batch_reason.text, a->rate_reason.text,
                                      a->epochs_reason.text, a->optimizer_reason, a->scheduler_reason);
    PyObject *corrected =
        Py_BuildValue("(ldl)", a->corrected.batch_size, a->corrected.learning_rate, a->corrected.epochs);
    PyObject *remarks =
        Py_BuildValue("[sss]", a->batch_remark.text, a->rate_remark.text, a->epochs_remark.text);
    return Py_BuildValue("{sNsNsNsN}", "suggested", suggested, "reasons", reasons, "corrected", corrected,
                         "remarks", remarks);
}

static PyObject *advise_setup(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"family",         "optimizer", "parameters", "fixed_bytes", "sample_bytes",
                               "headroom_bytes", "cores",     "samples",    "batch_size",  "epochs",
                               "learning_rate",  "on_gpu",    NULL};
    hs_setup setup = {.family = "", .optimizer = ""};
    int on_gpu = 0;
    _Static_assert(sizeof(long) == sizeof(int64_t), "the format below parses int64_t fields as long");
    if (!PyArg_ParseTupleAndKeywords(
            args, kwargs, "|$sslllllllldp", keywords, &setup.family, &setup.optimizer, &setup.parameters,
            &setup.fixed_bytes, &setup.sample_bytes, &setup.headroom_bytes, &setup.cores, &setup.samples,
            &setup.chosen.batch_size, &setup.chosen.epochs, &setup.chosen.learning_rate, &on_gpu))
        return NULL;
    setup.on_gpu = on_gpu;
    hs_hyper_advice advice;
    hs_advise_setup(&setup, &advice);
    return build_advice(&advice);
}

int hs_py_toolkit_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(read_system, METH_VARARGS),
        HS_ENTRY(count_gpus, METH_NOARGS),
        HS_ENTRY(resident_bytes, METH_NOARGS),
        HS_ENTRY(format_size, METH_VARARGS),
        HS_ENTRY(safe_text, METH_VARARGS),
        HS_ENTRY(format_duration, METH_VARARGS),
        HS_ENTRY(advise_setup, METH_VARARGS | METH_KEYWORDS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
