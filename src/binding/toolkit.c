/* The probes, and the advice on hyperparameters, for the classes in hotstep/_toolkit. */
#include "binding/binding.h"

#include "base/units.h"
#include "diagnose/hyperparameters.h"
#include "render/system.h"

#include <unistd.h>

HS_FUNCTION(read_system) {
    long long pause_ns;
    const char *path;
    if (!PyArg_ParseTuple(args, "Ly", &pause_ns, &path))
        return NULL;
    hs_system system = {.space = hs_space_read(path)};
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

HS_FUNCTION(resident_bytes) {
    (void)args;
    hs_process self = {0};
    hs_process_read(getpid(), &self);
    return PyLong_FromLongLong(self.rss_bytes);
}

HS_FUNCTION(word_size) {
    long long bytes;
    return PyArg_ParseTuple(args, "L", &bytes) ? PyUnicode_FromString(bytes ? hs_size(bytes).text : "0 B")
                                               : NULL;
}

HS_FUNCTION(word_duration) {
    long long ns;
    return PyArg_ParseTuple(args, "L", &ns) ? PyUnicode_FromString(ns ? hs_duration(ns).text : "0 s") : NULL;
}

HS_FUNCTION(safe_text) {
    const char *text;
    hs_text out = {0};
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    hs_put_safe(&(hs_terminal){.out = &out}, text, 0);
    return hs_py_take_text(&out);
}

static PyObject *advise_setup(PyObject *module, PyObject *args, PyObject *kwargs) {
    (void)module;
    static char *names[] = {"family",        "optimizer", "parameters", "fixed_bytes", "sample_bytes",
                            "room_bytes",    "cores",     "samples",    "batch_size",  "epochs",
                            "learning_rate", "on_gpu",    NULL};
    hs_setup s = {.family = "", .optimizer = ""};
    int on_gpu = 0;
    _Static_assert(sizeof(long) == sizeof(int64_t), "the format below says long");
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|$sslllllllldp", names, &s.family, &s.optimizer,
                                     &s.parameters, &s.fixed_bytes, &s.sample_bytes, &s.room_bytes, &s.cores,
                                     &s.samples, &s.chosen.batch_size, &s.chosen.epochs,
                                     &s.chosen.learning_rate, &on_gpu))
        return NULL;
    s.on_gpu = on_gpu;
    hs_hyper_advice a;
    hs_advise_setup(&s, &a);
    return Py_BuildValue("{s(ldlss)s(sssss)s(ldl)s[sss]}", "suggested", a.suggested.batch_size,
                         a.suggested.learning_rate, a.suggested.epochs, a.optimizer, a.scheduler, "reasons",
                         a.batch_reason.text, a.rate_reason.text, a.epochs_reason.text, a.optimizer_reason,
                         a.scheduler_reason, "mended", a.mended.batch_size, a.mended.learning_rate,
                         a.mended.epochs, "remarks", a.batch_remark.text, a.rate_remark.text,
                         a.epochs_remark.text);
}

int hs_py_add_toolkit(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(read_system, METH_VARARGS),
        HS_ENTRY(resident_bytes, METH_NOARGS),
        HS_ENTRY(word_size, METH_VARARGS),
        HS_ENTRY(safe_text, METH_VARARGS),
        HS_ENTRY(word_duration, METH_VARARGS),
        {"advise_setup", HS_METHOD(advise_setup), METH_VARARGS | METH_KEYWORDS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
