#include "binding/recorder/intercept.h"

#include "base/vec.h"

#define INLINES_EVERY_CALL (PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030C0000)

typedef struct {
    PyObject *function;     /* Owned. */
    PyObject *interceptors; /* Owned. A tuple that is replaced on each change, so a call can hold it. */
    vectorcallfunc original;
    PyTypeObject *exact_type;
    hs_inlining inlining; /* The strictest that any of its interceptors has had. */
} entry;

/* There are a few dozen, and the one that is called most, Module._call_impl, is added early. */
static HS_VEC(entry) entries;
static bool uses_exact_types;

static entry *find_entry(const PyObject *function) {
    for (size_t i = 0; i < entries.len; i++)
        if (entries.at[i].function == function)
            return &entries.at[i];
    return NULL;
}

/* Calls */

PyObject *hs_call_keyword(const hs_call *call, const char *name) {
    for (Py_ssize_t i = 0; call->kwnames && i < PyTuple_GET_SIZE(call->kwnames); i++)
        if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(call->kwnames, i), name) == 0)
            return call->args[hs_call_count(call) + i];
    return NULL;
}

PyObject *hs_call_args(const hs_call *call) {
    PyObject *args = PyTuple_New(hs_call_count(call));
    for (Py_ssize_t i = 0; args && i < hs_call_count(call); i++)
        PyTuple_SET_ITEM(args, i, Py_NewRef(call->args[i]));
    return args;
}

PyObject *hs_call_kwargs(const hs_call *call) {
    PyObject *kwargs = PyDict_New();
    for (Py_ssize_t i = 0; kwargs && call->kwnames && i < PyTuple_GET_SIZE(call->kwnames); i++)
        if (PyDict_SetItem(kwargs, PyTuple_GET_ITEM(call->kwnames, i), call->args[hs_call_count(call) + i]) <
            0)
            Py_CLEAR(kwargs);
    return kwargs;
}

static PyObject *call_with_tuple(const hs_call *call) {
    PyObject *args = hs_call_args(call);
    PyObject *kwargs = args && call->kwnames ? hs_call_kwargs(call) : NULL;
    PyObject *result = PyErr_Occurred() ? NULL : PyCFunction_Type.tp_call(call->function, args, kwargs);
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return result;
}

PyObject *hs_call_proceed(hs_call *call) {
    if (call->interceptors && call->next < PyTuple_GET_SIZE(call->interceptors)) {
        PyObject *interceptor = PyTuple_GET_ITEM(call->interceptors, call->next);
        call->next++;
        return ((hs_interceptor *)interceptor)->receive(interceptor, call);
    }
    if (!call->original)
        return call_with_tuple(call);
    return call->original(call->function, call->args, call->nargsf, call->kwnames);
}

/* The vectorcall slot of every intercepted function. */
static PyObject *dispatch(PyObject *function, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    const entry *e = find_entry(function);
    if (!e) /* The caller read the slot, and then let other code run, which removed the last interceptor. */
        return PyObject_Vectorcall(function, args, nargsf, kwnames);
    hs_call call = {function, args, nargsf, kwnames, e->original, Py_NewRef(e->interceptors), 0};
    PyObject *result = hs_call_proceed(&call);
    Py_DECREF(call.interceptors);
    return result;
}

/* The subtypes */

static PyObject *get_exact_type(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(Py_TYPE(self)->tp_base);
}

/* pickle and copy know a function by its exact type. A name as the result has them treat it alike. */
static PyObject *reduce_to_name(PyObject *self, PyObject *Py_UNUSED(args)) {
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyGetSetDef subtype_attributes[] = {{"__class__", get_exact_type, NULL, NULL, NULL}, {0}};
static PyMethodDef function_methods[] = {{"__reduce__", reduce_to_name, METH_NOARGS, NULL}, {0}};

static PyTypeObject function_subtype = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_getset = subtype_attributes,
    .tp_methods = function_methods,
};
static PyTypeObject builtin_subtype = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_getset = subtype_attributes,
};

static int ready_subtype(PyTypeObject *subtype, PyTypeObject *base) {
    subtype->tp_name = base->tp_name;
    subtype->tp_base = base;
    /* Every new type gets a __doc__, which would hide that of each function. */
    if (PyType_Ready(subtype) < 0 || PyDict_DelItemString(subtype->tp_dict, "__doc__") < 0)
        return -1;
    PyType_Modified(subtype);
    return 0;
}

int hs_intercept_register(PyObject *Py_UNUSED(module)) {
    if (function_subtype.tp_base) /* The module is being imported again. */
        return 0;
    if (ready_subtype(&function_subtype, &PyFunction_Type) < 0)
        return -1;
    return ready_subtype(&builtin_subtype, &PyCFunction_Type);
}

static bool is_inlined(const PyFunctionObject *function) {
    return INLINES_EVERY_CALL || PyUnicode_CompareWithASCIIString(function->func_name, "__init__") == 0;
}

static void update_type(const entry *e) {
    bool is_hidden = uses_exact_types && e->inlining != HS_INLINED_NEVER_TRACED;
    PyTypeObject *type = e->exact_type;
    if (e->exact_type != &PyFunction_Type)
        type = e->inlining == HS_NEVER_INLINED ? type : &builtin_subtype;
    else if (e->inlining != HS_NEVER_INLINED && !is_hidden && is_inlined((PyFunctionObject *)e->function))
        type = &function_subtype;
    Py_SET_TYPE(e->function, type);
}

void hs_intercept_use_exact_types(bool exact) {
    uses_exact_types = exact;
    for (size_t i = 0; i < entries.len; i++)
        update_type(&entries.at[i]);
}

/* Adding and removing */

static void set_slot(const entry *e, vectorcallfunc slot) {
    if (e->exact_type != &PyFunction_Type) {
        ((PyCFunctionObject *)e->function)->vectorcall = slot;
        return;
    }
    Py_SET_TYPE(e->function, e->exact_type);
#if PY_VERSION_HEX >= 0x030C0000
    PyFunction_SetVectorcall((PyFunctionObject *)e->function, slot);
#else
    ((PyFunctionObject *)e->function)->vectorcall = slot;
#endif
}

static int add_entry(PyObject *function, PyObject *interceptors) {
    entry e = {function, interceptors, .exact_type = Py_TYPE(function)};
    if (PyFunction_Check(function)) {
        e.original = ((PyFunctionObject *)function)->vectorcall;
    } else if (PyCFunction_CheckExact(function)) {
        e.original = ((PyCFunctionObject *)function)->vectorcall;
    } else {
        PyErr_Format(PyExc_TypeError, "it is a %s, not a function", Py_TYPE(function)->tp_name);
        return -1;
    }
    if (!hs_vec_push(&entries, e)) {
        PyErr_NoMemory();
        return -1;
    }
    Py_INCREF(function);
    Py_INCREF(interceptors);
    set_slot(&e, dispatch);
    return 0;
}

static void remove_entry(entry *e) {
    entry removed = *e;
    memmove(e, e + 1, (entries.len - 1 - (size_t)(e - entries.at)) * sizeof *e);
    entries.len--;
    set_slot(&removed, removed.original);
    Py_SET_TYPE(removed.function, removed.exact_type);
    Py_DECREF(removed.interceptors);
    Py_DECREF(removed.function);
}

/* A new tuple of the function's interceptors, without `dropped` and with `added`. Either may be NULL. */
static PyObject *changed_interceptors(PyObject *function, const PyObject *dropped, PyObject *added) {
    const entry *e = find_entry(function);
    PyObject *before = e ? Py_NewRef(e->interceptors) : PyTuple_New(0);
    PyObject *list = before ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; list && i <= PyTuple_GET_SIZE(before); i++) {
        PyObject *interceptor = i < PyTuple_GET_SIZE(before) ? PyTuple_GET_ITEM(before, i) : added;
        if (interceptor && interceptor != dropped && PyList_Append(list, interceptor) < 0)
            Py_CLEAR(list);
    }
    PyObject *after = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(before);
    Py_XDECREF(list);
    return after;
}

static int change(PyObject *function, const PyObject *dropped, PyObject *added) {
    PyObject *interceptors = changed_interceptors(function, dropped, added);
    if (!interceptors)
        return -1;
    entry *e = find_entry(function); /* Only now: an allocation can run any code, and so move the entries. */
    int status = 0;
    if (e && PyTuple_GET_SIZE(interceptors))
        Py_SETREF(e->interceptors, Py_NewRef(interceptors));
    else if (e)
        remove_entry(e);
    else if (added)
        status = add_entry(function, interceptors);
    Py_DECREF(interceptors);
    return status;
}

int hs_intercept_add(PyObject *function, hs_interceptor *interceptor) {
    int status = change(function, NULL, (PyObject *)interceptor);
    entry *e = status == 0 ? find_entry(function) : NULL;
    if (e) {
        e->inlining = (hs_inlining)hs_max(e->inlining, interceptor->inlining);
        update_type(e);
    }
    return status;
}

int hs_intercept_remove(PyObject *function, hs_interceptor *interceptor) {
    return change(function, (PyObject *)interceptor, NULL);
}
