/* binding.h: what every file of the CPython extension, hotstep._engine, shares. Only this folder includes
 * Python.h, which must come before any system header. python/hotstep/_engine.pyi types and describes all that
 * the extension exports.
 *
 * A module that exports something has a function hs_*_register, which module.c calls. It returns -1 with an
 * exception set on failure. Everything here requires the GIL. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/error.h"
#include "base/text.h"

/* Each begins a function for Python: with METH_VARARGS, METH_O and METH_NOARGS. */
#define HS_FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args)
#define HS_FUNCTION_O(name, arg) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *(arg))
#define HS_FUNCTION_NOARGS(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))

/* Casts a function of any calling convention to the type that a PyMethodDef holds. */
#define HS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
/* The PyMethodDef that exports a function under its name in C. */
#define HS_ENTRY(name, convention) {#name, HS_METHOD(name), convention, NULL}

/* Raises MemoryError, OSError or ValueError, according to `err`, and returns NULL. */
PyObject *hs_py_raise(const hs_error *err);

/* Converts `text` to a str and frees it. Raises MemoryError if building the text had failed. */
PyObject *hs_py_take_text(hs_text *text);

/* Returns -1 if an exception is set, else 0. */
static inline int hs_py_error_status(void) {
    return PyErr_Occurred() ? -1 : 0;
}

/* Converts a status to a function's result: NULL if it is negative, else None. */
static inline PyObject *hs_py_none_or_error(int status) {
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* Sets `*name` to an interned string. False, with an exception set, if out of memory. */
static inline bool hs_py_intern(PyObject **name, const char *text) {
    *name = PyUnicode_InternFromString(text);
    return *name != NULL;
}
