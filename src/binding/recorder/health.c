/* Reads the job's losses, has the host sample its gradients, and logs what the host tells of both. */
#include "binding/recorder/state.h"

#include "base/clock.h"
#include "tensor/stats.h"

#include <float.h>
#include <math.h>

static hs_guest *const g = &hs_the_guest;
static hs_health *const health = &hs_the_guest.recorder.health;

static PyObject *tensor_type, *dtypes; /* The second is a tuple, in the order of hs_dtype. */
static PyObject *is_cpu_name, *dtype_name, *numel_name, *data_ptr_name, *accumulate_name;

static bool is(PyObject *answer, PyObject *expected) {
    Py_XDECREF(answer);
    return answer == expected;
}

static int64_t call_for_number(PyObject *tensor, PyObject *name) {
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, name);
    int64_t number = answer ? PyLong_AsLongLong(answer) : 0;
    Py_XDECREF(answer);
    return PyErr_Occurred() ? 0 : number;
}

/* item() would be an operator, and show in the script's profiles. */
static bool read_scalar(PyObject *tensor, double *value) {
    PyObject *dtype = PyObject_GetAttr(tensor, dtype_name);
    Py_XDECREF(dtype);
    for (hs_dtype kind = 0; kind < HS_DTYPES; kind++) {
        intptr_t address =
            dtype == PyTuple_GET_ITEM(dtypes, kind) ? call_for_number(tensor, data_ptr_name) : 0;
        if (address) {
            *value = hs_value_at((const void *)address, kind); /* NOLINT(performance-no-int-to-ptr) */
            return true;
        }
    }
    return false;
}

/* The host returns a correction to what the call cost, such as the time that it has queued on a GPU. */
static int have_host(const char *method, PyObject *subject, int64_t step, int64_t time_ns) {
    int64_t start_ns = hs_now_ns();
    bool begun = hs_guest_begin_overhead();
    PyObject *correction_ns = hs_guest_ask(method, "(OLL)", subject, (long long)step, (long long)time_ns);
    hs_guest_end_overhead(begun);
    if (correction_ns && g->recording)
        health->spent_ns += hs_now_ns() - start_ns + PyLong_AsLongLong(correction_ns);
    return hs_guest_outcome(correction_ns);
}

static int read_loss(PyObject *loss, int64_t step, int64_t time_ns) {
    if ((PyObject *)Py_TYPE(loss) != tensor_type)
        return 0;
    int64_t start_ns = hs_now_ns();
    double value = 0;
    bool is_scalar = call_for_number(loss, numel_name) == 1,
         on_cpu = is_scalar && is(PyObject_GetAttr(loss, is_cpu_name), Py_True),
         read = on_cpu && read_scalar(loss, &value);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyErr_Clear(); /* A tensor inside a functional transform has no memory of its own. */
    if (!g->recording)
        return 0;
    health->spent_ns += hs_now_ns() - start_ns;
    if (is_scalar && !on_cpu && !g->blind)
        return hs_guest_outcome(
            hs_guest_ask("read_loss_later", "(OLL)", loss, (long long)step, (long long)time_ns));
    /* If the weights are spoiled already, it was the update before that did it. */
    return read && hs_health_note_loss(health, step, time_ns, value) && !g->blind
               ? have_host("check_spoiled_loss", loss, step, time_ns)
               : 0;
}

/* A gradient that nothing cleared is told by what it holds around each backward pass and update. */
static int audit(const char *method, PyObject *subject, int64_t step) {
    return g->recording && !g->blind && hs_health_audits(health, step)
               ? hs_guest_outcome(hs_guest_ask(method, "(OL)", subject, (long long)step))
               : 0;
}

static int audit_as_overhead(const char *method, PyObject *subject, int64_t step) {
    bool begun = g->recording && !g->blind && hs_health_audits(health, step) && hs_guest_begin_overhead();
    int status = audit(method, subject, step);
    hs_guest_end_overhead(begun);
    return status;
}

int hs_guest_after_update(PyObject *optimizer, int64_t step, int64_t time_ns) {
    g->updated_ns = time_ns;
    if (g->recording && g->blind) {
        Py_XSETREF(g->unsampled, Py_NewRef(optimizer));
        return 0;
    }
    if (g->recording && hs_health_claim_gradients(health, step, time_ns, g->recorder.schedule.open) &&
        have_host("sample_gradients", optimizer, step, time_ns) < 0)
        return -1;
    return audit_as_overhead("audit_update", optimizer, step);
}

/* NULL for autograd.grad(), which differentiates something else than the loss. */
static PyObject *root_of(PyObject *args, PyObject *kwargs) {
    if (!g->recording || !PyTuple_GET_SIZE(args) ||
        (kwargs && PyDict_GetItem(kwargs, accumulate_name) == Py_False))
        return NULL;
    PyObject *root = PyTuple_GET_ITEM(args, 0);
    return PyTuple_Check(root) && PyTuple_GET_SIZE(root) == 1 ? PyTuple_GET_ITEM(root, 0) : root;
}

int hs_guest_before_backward(PyObject *args, PyObject *kwargs) {
    PyObject *root = root_of(args, kwargs);
    return root ? audit("audit_before_backward", root, g->recorder.schedule.ends + 1) : 0;
}

/* A compiled model's output cannot be watched, and plain functions have none. */
static int watch_root(PyObject *root, int64_t step) {
    const hs_graphs *graphs = &g->recorder.graphs;
    if (!g->recording || g->blind || graphs->latest_step == step || !hs_graphs_want(graphs, step))
        return 0;
    hs_probe *probe = hs_probe_new(HS_NONE);
    return probe ? hs_guest_outcome(hs_guest_ask("watch_output", "(ON)", root, probe)) : hs_guest_absorb();
}

int hs_guest_after_backward(PyObject *args, PyObject *kwargs, int64_t step, int64_t time_ns) {
    PyObject *root = root_of(args, kwargs);
    if (!root)
        return 0;
    bool was_read = g->loss_was_read;
    g->loss_was_read = false;
    if ((!was_read && read_loss(root, step, time_ns) < 0) || watch_root(root, step) < 0 ||
        audit_as_overhead("audit_backward", root, step) < 0)
        return -1;
    const hs_schedule *schedule = &g->recorder.schedule;
    return schedule->optimizers || schedule->cycles || step == 1
               ? 0
               : hs_guest_after_update(Py_None, step, time_ns);
}

HS_FUNCTION(know_tensors) {
    PyObject *type, *kinds;
    if (!PyArg_ParseTuple(args, "OO!", &type, &PyTuple_Type, &kinds))
        return NULL;
    if (PyTuple_GET_SIZE(kinds) != HS_DTYPES)
        return PyErr_Format(PyExc_ValueError, "expected %d dtypes", HS_DTYPES);
    Py_XSETREF(tensor_type, Py_NewRef(type));
    Py_XSETREF(dtypes, Py_NewRef(kinds));
    Py_RETURN_NONE;
}

HS_FUNCTION(note_unscaled_loss) {
    if (!g->recording || PyThread_get_thread_ident() != g->thread)
        Py_RETURN_NONE;
    health->scaled = g->loss_was_read = true;
    return hs_none_unless(read_loss(args, g->recorder.schedule.ends + 1, hs_now_ns()));
}

HS_FUNCTION(conclude_health) {
    (void)args;
    int status =
        g->recording ? have_host("conclude_health", Py_None, g->recorder.schedule.ends, hs_now_ns()) : 0;
    if (g->recording) {
        hs_health_flush(health);
        hs_trends_flush(&g->recorder.trends);
    }
    return hs_none_unless(status);
}

HS_FUNCTION(note_loss) {
    long long step, time_ns;
    double loss;
    if (!PyArg_ParseTuple(args, "LLd", &step, &time_ns, &loss))
        return NULL;
    if (g->recording)
        hs_health_note_loss(health, step, time_ns, loss);
    Py_RETURN_NONE;
}

/* So that a huge value does not pass for an infinite one. */
static float narrow(double value) {
    return (float)(fabs(value) > FLT_MAX ? copysign(FLT_MAX, value) : value);
}

HS_FUNCTION(note_layer) {
    long long time_ns, count, zeros, nans, infinities;
    const char *name;
    int of_weights;
    double norm, mean, deviation, least, most, magnitude;
    if (!PyArg_ParseTuple(args, "Lyp(ddddddLLLL)", &time_ns, &name, &of_weights, &norm, &mean, &deviation,
                          &least, &most, &magnitude, &count, &zeros, &nans, &infinities))
        return NULL;
    if (g->recording)
        hs_log_append(health->log,
                      &(hs_record){
                          .type = HS_RECORD_LAYER,
                          .kind = (uint8_t)lround(hs_share(zeros, count) * UINT8_MAX),
                          .flags = (nans ? HS_LAYER_NAN : 0) | (infinities ? HS_LAYER_INFINITE : 0) |
                                   (of_weights ? HS_LAYER_WEIGHTS : 0),
                          .id = hs_log_text(health->log, hs_slice_of(name)),
                          .layer = {of_weights && g->updated_ns ? g->updated_ns : time_ns, narrow(norm),
                                    narrow(mean), narrow(deviation), narrow(fmax(-least, most))},
                      });
    Py_RETURN_NONE;
}

HS_FUNCTION(note_model) {
    const char *name, *family;
    long long parameters, trainable;
    unsigned layers;
    if (!PyArg_ParseTuple(args, "yyLLI", &name, &family, &parameters, &trainable, &layers))
        return NULL;
    if (g->recording)
        hs_log_append(health->log, &(hs_record){.type = HS_RECORD_MODEL,
                                                .id = layers,
                                                .model = {parameters, trainable,
                                                          hs_log_text(health->log, hs_slice_of(name)),
                                                          hs_log_text(health->log, hs_slice_of(family))}});
    Py_RETURN_NONE;
}

HS_FUNCTION(note_setting) {
    hs_record record = {.type = HS_RECORD_SETTING};
    const char *key;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "IIyO", &record.id, &record.setting.group, &key, &value))
        return NULL;
    if (!g->recording)
        Py_RETURN_NONE;
    record.kind = PyBytes_Check(value)   ? HS_SETTING_TEXT
                  : PyTuple_Check(value) ? HS_SETTING_PAIR
                  : PyBool_Check(value)  ? HS_SETTING_FLAG
                                         : HS_SETTING_NUMBER;
    record.setting.key = hs_log_text(health->log, hs_slice_of(key));
    if (record.kind == HS_SETTING_TEXT)
        record.setting.text = hs_log_text(health->log, hs_slice_of(PyBytes_AS_STRING(value)));
    else if (record.kind == HS_SETTING_PAIR)
        PyArg_ParseTuple(value, "dd", &record.setting.numbers[0], &record.setting.numbers[1]);
    else
        record.setting.numbers[0] = PyFloat_AsDouble(value);
    if (PyErr_Occurred())
        return NULL;
    hs_log_append(health->log, &record);
    Py_RETURN_NONE;
}

int hs_py_add_health(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(know_tensors, METH_VARARGS), HS_ENTRY(note_unscaled_loss, METH_O),
        HS_ENTRY(note_loss, METH_VARARGS),    HS_ENTRY(conclude_health, METH_NOARGS),
        HS_ENTRY(note_layer, METH_VARARGS),   HS_ENTRY(note_model, METH_VARARGS),
        HS_ENTRY(note_setting, METH_VARARGS), {0},
    };
    bool named = (is_cpu_name = PyUnicode_InternFromString("is_cpu")) &&
                 (dtype_name = PyUnicode_InternFromString("dtype")) &&
                 (numel_name = PyUnicode_InternFromString("numel")) &&
                 (data_ptr_name = PyUnicode_InternFromString("data_ptr")) &&
                 (accumulate_name = PyUnicode_InternFromString("accumulate_grad"));
    return named ? PyModule_AddFunctions(module, functions) : -1;
}
