/* intercept.h: intercepts the calls of a Python function or a built-in one, in place.
 *
 * The function is not replaced. It remains the same object under every name that it has, with the same code,
 * signature and attributes, so inspect, mock, pickle and torch.compile find what they would without hotstep.
 * Only its vectorcall slot changes. An intercepted call adds no Python frame and no level of recursion.
 *
 * The interpreter has fast paths that skip the slot: for built-in functions, for any Python function in
 * Python 3.11, and later for __init__. They test for the exact type, so such a function is also given a
 * subtype that adds nothing. */
#pragma once

#include "binding/binding.h"

/* A call on its way to the function. It lives on the caller's stack, and borrows everything. */
typedef struct {
    PyObject *function;
    PyObject *const *args;
    size_t nargsf;
    PyObject *kwnames;       /* These four are the arguments of PyObject_Vectorcall. */
    vectorcallfunc original; /* NULL for a built-in function that takes a tuple. */
    PyObject *interceptors;  /* A tuple, or NULL for none. */
    Py_ssize_t next;         /* The index of the first one that has not seen the call. */
} hs_call;

/* How the interpreter may come to call a function, which decides whether it needs the subtype. */
typedef enum {
    HS_NEVER_INLINED,        /* Only from C, or as f(*args). */
    HS_INLINED,              /* In any way. */
    HS_INLINED_NEVER_TRACED, /* In any way, but torch.compile never traces into it. */
} hs_inlining;

/* The head of an object that receives calls. `receive` returns the call's result, which it usually gets from
 * hs_call_proceed. */
typedef struct {
    PyObject_HEAD
    PyObject *(*receive)(PyObject *self, hs_call *call);
    hs_inlining inlining;
} hs_interceptor;

/* Passes the call to the next interceptor, or else to the function. Call it at most once for a call. */
PyObject *hs_call_proceed(hs_call *call);

static inline Py_ssize_t hs_call_count(const hs_call *call) {
    return PyVectorcall_NARGS(call->nargsf);
}

/* Borrows the first positional argument, which is `self` for a method. NULL if there is none. */
static inline PyObject *hs_call_first(const hs_call *call) {
    return hs_call_count(call) ? call->args[0] : NULL;
}

/* Borrows the keyword argument `name`. NULL if there is none. */
PyObject *hs_call_keyword(const hs_call *call, const char *name);
/* A new tuple of the positional arguments, and a new dict of the others. NULL with an exception set. */
PyObject *hs_call_args(const hs_call *call);
PyObject *hs_call_kwargs(const hs_call *call);

/* Has `interceptor` receive the calls of `function`, after those that were added earlier, and keeps both
 * alive. Returns -1 with an exception set, which is a TypeError if `function` is no function. */
int hs_intercept_add(PyObject *function, hs_interceptor *interceptor);
/* Undoes that, or does nothing if it was not done. Calls that are under way go on. Returns 0 or -1. */
int hs_intercept_remove(PyObject *function, hs_interceptor *interceptor);

/* While `exact` is true, the Python functions that torch.compile may trace into have their exact type back,
 * which its guards demand. Nothing is inlined while the compiler watches frames, so their calls are missed
 * only in the parts of a compiled call that it leaves alone. */
void hs_intercept_use_exact_types(bool exact);

/* Readies the subtypes. Nothing is added to the module. */
int hs_intercept_register(PyObject *module);
