#include "binding/binding.h"

PyObject *hs_py_raise(const hs_error *err) {
    if (err->code == HS_ERR_MEMORY)
        return PyErr_NoMemory();
    PyObject *message = PyUnicode_DecodeFSDefault(err->message);
    if (!message)
        return NULL;
    if (err->code == HS_ERR_IO) {
        /* OSError picks its subclass, such as FileNotFoundError, from the errno. */
        PyObject *args = Py_BuildValue("(iO)", err->os_error, message);
        if (args)
            PyErr_SetObject(PyExc_OSError, args);
        Py_XDECREF(args);
    } else {
        PyErr_SetObject(PyExc_ValueError, message);
    }
    Py_DECREF(message);
    return NULL;
}

PyObject *hs_py_take_text(hs_text *text) {
    PyObject *string = text->failed
                           ? PyErr_NoMemory()
                           : PyUnicode_FromStringAndSize(hs_text_string(text), (Py_ssize_t)text->len);
    hs_text_free(text);
    return string;
}
