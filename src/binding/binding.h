/* binding.h: the CPython extension, hotstep._engine. Only this folder includes Python.h; _engine.pyi types
 * it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/error.h"
#include "base/text.h"

/* Raises the exception that stands for `err`, and returns NULL. */
PyObject *hs_py_raise(const hs_error *err);

/* Frees the text. */
PyObject *hs_py_take_text(hs_text *text);

/* NULL, with an exception, for any other object than the capsule. */
struct hs_results *hs_py_results(PyObject *capsule);

/* Each adds its functions and types to the module. -1 on failure. */
int hs_py_add_results(PyObject *module);
int hs_py_add_model(PyObject *module);
int hs_py_add_recorder(PyObject *module);
int hs_py_add_windows(PyObject *module);
int hs_py_add_hook(PyObject *module);
int hs_py_add_probe(void);
int hs_py_add_clues(PyObject *module);
int hs_py_add_garbage(PyObject *module);
int hs_py_add_health(PyObject *module);
int hs_py_add_tensors(PyObject *module);
int hs_py_add_toolkit(PyObject *module);

#define HS_FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args)
#define HS_ENTRY(name, convention) {#name, name, convention, NULL}

static inline PyObject *hs_none_unless(int status) {
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* Lets a function of any calling convention into a PyMethodDef. */
#define HS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
