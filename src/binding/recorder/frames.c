/* From Python's frames and code objects to the recorder's scopes. */
#include "binding/recorder/state.h"

#include <frameobject.h>

static hs_guest *const g = &hs_the_guest;

/* Code that is made afresh every step would otherwise be kept alive without bound. */
enum { MOST_CODES = 1 << 16 };

/* `names` is (the file as reports show it, the function), as UTF-8. */
static uint32_t add_function(PyCodeObject *code, PyObject *names) {
    hs_slice file, name;
    Py_ssize_t file_len, name_len;
    if (!PyArg_ParseTuple(names, "y#y#", &file.at, &file_len, &name.at, &name_len) ||
        PyList_Append(g->filenames, code->co_filename) < 0) {
        hs_guest_absorb();
        return HS_NOT_USERS;
    }
    file.len = (size_t)file_len;
    name.len = (size_t)name_len;
    hs_log *log = &g->recorder.log;
    uint32_t function =
        hs_lines_function(&g->recorder.lines, (hs_function){hs_log_text(log, file), hs_log_text(log, name),
                                                            (uint32_t)code->co_firstlineno});
    return function == HS_NONE ? HS_NOT_USERS : function;
}

uint32_t hs_function_of(PyCodeObject *code) {
    uint32_t function = hs_map_get(&g->function_of, (uintptr_t)code);
    if (function != HS_NONE || !g->recording || g->function_of.len >= MOST_CODES)
        return function == HS_NONE ? HS_NOT_USERS : function;
    PyObject *names = hs_guest_ask("name_code", "(O)", code);
    function = names && names != Py_None && g->recording ? add_function(code, names) : HS_NOT_USERS;
    if (names && g->recording && !PyErr_Occurred()) {
        if (PyList_Append(g->codes, (PyObject *)code) < 0)
            hs_guest_absorb();
        else if (!hs_map_put(&g->function_of, (uintptr_t)code, function))
            hs_log_out_of_memory(&g->recorder.log);
    }
    Py_XDECREF(names);
    return g->recording ? function : HS_NOT_USERS;
}

uint32_t hs_present_scope(bool enter) {
    struct {
        const void *code;
        uint32_t function, line;
    } frames[256];
    size_t depth = 0;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && depth < HS_COUNT(frames) && !PyErr_Occurred()) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        frames[depth].code = code;
        frames[depth].function = hs_function_of(code);
        if (frames[depth].function != HS_NOT_USERS)
            frames[depth++].line = (uint32_t)hs_max(1, PyFrame_GetLineNumber(frame));
        Py_DECREF(code);
        PyFrameObject *inner = frame;
        frame = PyErr_Occurred() ? NULL : PyFrame_GetBack(inner);
        Py_DECREF(inner);
    }
    Py_XDECREF(frame);
    uint32_t scope = HS_NONE;
    while (g->recording && depth--) {
        scope = hs_lines_scope(&g->recorder.lines, scope, frames[depth].function, frames[depth].line);
        if (enter)
            hs_lines_call(&g->recorder.lines, frames[depth].code, frames[depth].function, frames[depth].line);
    }
    return g->recording ? scope : HS_NONE;
}

bool hs_frame_is_running(PyObject *wanted) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && (PyObject *)frame != wanted) {
        PyFrameObject *inner = frame;
        frame = PyFrame_GetBack(inner);
        Py_DECREF(inner);
    }
    Py_XDECREF(frame);
    return frame != NULL;
}
