#include "binding/recorder/frame_slots.h"

#include <frameobject.h>

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030D0000
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#endif

/* Returns how many slots `code` has in `frame`. From 3.13 on, it says that there are none. */
static Py_ssize_t find_slots(PyFrameObject *frame, const PyCodeObject *code, PyObject *const **slots) {
#if PY_VERSION_HEX < 0x030B0000
    *slots = frame->f_localsplus;
    return code->co_nlocals + PyTuple_GET_SIZE(code->co_cellvars) + PyTuple_GET_SIZE(code->co_freevars);
#elif PY_VERSION_HEX < 0x030D0000
    *slots = frame->f_frame->localsplus;
    return code->co_nlocalsplus;
#else
    (void)frame, (void)code, (void)slots;
    return 0;
#endif
}

HS_FUNCTION(frame_slots) {
    PyFrameObject *frame;
    if (!PyArg_ParseTuple(args, "O!", &PyFrame_Type, &frame))
        return NULL;
    PyObject *values = PyList_New(0);
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *const *slots = NULL;
    Py_ssize_t count = find_slots(frame, code, &slots);
    for (Py_ssize_t i = 0; values && i < count; i++)
        if (PyList_Append(values, slots[i] ? slots[i] : Py_None) < 0)
            Py_CLEAR(values);
    Py_DECREF(code);
    return values;
}

int hs_frame_slots_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(frame_slots, METH_VARARGS), {0}};
    return PyModule_AddFunctions(module, functions);
}
