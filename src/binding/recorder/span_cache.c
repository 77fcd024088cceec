#include "binding/recorder/span_cache.h"

#include "binding/recorder/state.h"

#include <frameobject.h>

typedef struct {
    PyObject *subject; /* A weak reference, or NULL. */
    hs_call_key key;
    unsigned long recording_id;
    bool has_span;
    uint32_t object_id, batch;
    unsigned flags;
} entry;

/* The session must hear of each change of loader, so only one fetch is kept. */
static entry fetch, calls[6];
static size_t next_call;

/* torch's, as _engine.pyi describes them. The type is NULL if it lacks any of the others. */
static PyObject *tensor_type, *is_grad_enabled, *count_function_modes, *get_tracing_state;
static PyObject *training_name, *shape_name, *dtype_name; /* Interned. */

/* A failure counts as true. */
static bool returns_true(PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    bool is_true = !result || PyObject_IsTrue(result);
    Py_XDECREF(result);
    PyErr_Clear();
    return is_true;
}

bool hs_span_cache_reads_are_unseen(void) {
    return tensor_type && !returns_true(count_function_modes) && !returns_true(get_tracing_state);
}

static bool read_input(PyObject *tensor, hs_call_key *key) {
    PyObject *shape = PyObject_GetAttr(tensor, shape_name); /* A nested tensor has none. */
    PyObject *dtype = shape ? PyObject_GetAttr(tensor, dtype_name) : NULL;
    bool is_read = dtype && PyTuple_Check(shape);
    key->dtype = dtype;
    key->dimensions = is_read ? PyTuple_GET_SIZE(shape) : 0;
    for (Py_ssize_t i = 0; i < key->dimensions && i < 2; i++) {
        is_read &= PyLong_CheckExact(PyTuple_GET_ITEM(shape, i));
        key->sizes[i] = is_read ? PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, i)) : 0;
    }
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    return is_read;
}

static bool read_mode(PyObject *module, hs_call_key *key) {
    PyObject *attributes = PyObject_GenericGetDict(module, NULL);
    PyObject *mode = attributes ? PyDict_GetItemWithError(attributes, training_name) : NULL;
    key->is_training = mode == Py_True;
    bool is_read = mode == Py_True || mode == Py_False;
    Py_XDECREF(attributes);
    return is_read;
}

/* The name of the function that called Module.__call__. Names are interned, and the recorder keeps the code.
 */
static const void *caller_name(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyFrameObject *caller = frame ? PyFrame_GetBack(frame) : NULL;
    PyCodeObject *code = caller ? PyFrame_GetCode(caller) : NULL;
    const void *name = code ? code->co_name : NULL;
    Py_XDECREF(code);
    Py_XDECREF(caller);
    return name;
}

hs_call_key hs_span_cache_key(hs_span_kind kind, const hs_call *call) {
    hs_call_key key = {hs_call_first(call), .dimensions = -1};
    if (kind == HS_SPAN_FETCH || !key.subject)
        return key;
    bool is_plain = hs_call_count(call) > 1 && (PyObject *)Py_TYPE(call->args[1]) == tensor_type &&
                    !hs_this_thread.compiled_depth && hs_span_cache_reads_are_unseen();
    if (is_plain && read_input(call->args[1], &key) && read_mode(key.subject, &key)) {
        key.has_grad = returns_true(is_grad_enabled);
        key.loader_batch = hs_state.latest_batch;
        key.caller = caller_name();
    } else {
        key.subject = NULL;
    }
    PyErr_Clear();
    return key;
}

static bool is_fetch(const hs_call_key *key) {
    return key->dimensions < 0;
}

static bool matches(const entry *known, const hs_call_key *key) {
    const hs_call_key *old = &known->key;
    bool is_alike = known->subject && known->recording_id == hs_state.recording_id &&
                    old->subject == key->subject && old->caller == key->caller && old->dtype == key->dtype &&
                    old->is_training == key->is_training && old->has_grad == key->has_grad &&
                    old->loader_batch == key->loader_batch && old->dimensions == key->dimensions &&
                    old->sizes[0] == key->sizes[0] && old->sizes[1] == key->sizes[1];
    /* Another object may have taken the address of one that has died. */
    PyObject *subject = is_alike ? PyObject_CallNoArgs(known->subject) : NULL;
    Py_XDECREF(subject);
    return subject && subject == key->subject;
}

int hs_span_cache_find(const hs_call_key *key, hs_open_span *span) {
    for (size_t i = 0; key->subject && i < (is_fetch(key) ? 1 : HS_COUNT(calls)); i++) {
        const entry *known = is_fetch(key) ? &fetch : &calls[i];
        if (!matches(known, key))
            continue;
        span->object_id = known->object_id;
        span->batch = known->batch;
        span->flags = known->flags;
        return known->has_span;
    }
    return -1;
}

void hs_span_cache_add(const hs_call_key *key, const hs_open_span *span) {
    if (!key->subject)
        return;
    PyObject *subject = PyWeakref_NewRef(key->subject, NULL);
    PyErr_Clear();
    entry *slot = is_fetch(key) ? &fetch : &calls[next_call++ % HS_COUNT(calls)];
    Py_XDECREF(slot->subject);
    *slot = (entry){subject, *key, hs_state.recording_id};
    if (span)
        *slot =
            (entry){subject, *key, hs_state.recording_id, true, span->object_id, span->batch, span->flags};
}

HS_FUNCTION(know_call_state) {
    PyObject *type, *grad_mode, *function_modes, *tracing_state;
    if (!PyArg_ParseTuple(args, "OOOO", &type, &grad_mode, &function_modes, &tracing_state))
        return NULL;
    Py_XSETREF(is_grad_enabled, Py_NewRef(grad_mode));
    Py_XSETREF(count_function_modes, Py_NewRef(function_modes));
    Py_XSETREF(get_tracing_state, Py_NewRef(tracing_state));
    Py_XSETREF(tensor_type, function_modes == Py_None || tracing_state == Py_None ? NULL : Py_NewRef(type));
    Py_RETURN_NONE;
}

int hs_span_cache_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(know_call_state, METH_VARARGS), {0}};
    bool ok = hs_py_intern(&training_name, "training") && hs_py_intern(&shape_name, "shape") &&
              hs_py_intern(&dtype_name, "dtype");
    return ok ? PyModule_AddFunctions(module, functions) : -1;
}
