#include "binding/recorder/frames.h"

#include "binding/recorder/session.h"

#include <frameobject.h>

/* Without a limit, code that is compiled afresh in every step would be kept alive for ever. */
enum { MAX_CODES = 1 << 16 };
/* Of a deeper stack, only this many of the user's innermost frames count. */
enum { MAX_USER_FRAMES = 256 };

static hs_recorder *const recorder = &hs_state.recorder;

static uint32_t add_function(PyCodeObject *code, const hs_code_names *names) {
    if (PyList_Append(hs_state.filenames, code->co_filename) < 0) {
        hs_session_handle_error();
        return HS_LIBRARY_CODE;
    }
    hs_function function = {.first_line = (uint32_t)code->co_firstlineno};
    function.file = hs_log_text(&recorder->log, names->file);
    function.name = hs_log_text(&recorder->log, names->function);
    uint32_t index = hs_line_tracer_add_function(&recorder->lines, function);
    return index == HS_NONE ? HS_LIBRARY_CODE : index;
}

static void cache_function(PyCodeObject *code, uint32_t function) {
    if (PyList_Append(hs_state.codes, (PyObject *)code) < 0)
        hs_session_handle_error();
    else if (!hs_map_put(&hs_state.function_by_code, (uintptr_t)code, function))
        hs_log_out_of_memory(&recorder->log);
}

uint32_t hs_frames_function_of(PyCodeObject *code) {
    uint32_t function = hs_map_get(&hs_state.function_by_code, (uintptr_t)code);
    if (function != HS_NONE)
        return function;
    if (!hs_state.recording || hs_state.function_by_code.len >= MAX_CODES)
        return HS_LIBRARY_CODE;
    hs_code_names names;
    if (hs_session_name_code(code, &names) <= 0)
        return HS_LIBRARY_CODE;
    function = names.owner && hs_state.recording ? add_function(code, &names) : HS_LIBRARY_CODE;
    if (hs_state.recording && !PyErr_Occurred())
        cache_function(code, function);
    Py_XDECREF(names.owner);
    return hs_state.recording ? function : HS_LIBRARY_CODE;
}

/* A new reference to this thread's innermost frame, or NULL. */
static PyFrameObject *innermost_frame(void) {
    return (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
}

/* Releases `frame`, and returns a new reference to its caller or NULL. */
static PyFrameObject *step_out(PyFrameObject *frame) {
    PyFrameObject *caller = PyFrame_GetBack(frame);
    Py_DECREF(frame);
    return caller;
}

typedef struct {
    const void *code;
    uint32_t function, line;
} user_frame;

/* Fills `frames` with the user's frames, innermost first, and returns their count. Stops at an exception. */
static size_t collect_user_frames(user_frame frames[MAX_USER_FRAMES]) {
    if (PyErr_Occurred())
        return 0;
    size_t count = 0;
    PyFrameObject *frame = innermost_frame();
    while (frame && count < MAX_USER_FRAMES) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        uint32_t function = hs_frames_function_of(code);
        if (function != HS_LIBRARY_CODE) {
            frames[count] = (user_frame){code, function, (uint32_t)hs_max(1, PyFrame_GetLineNumber(frame))};
            count++;
        }
        Py_DECREF(code);
        if (PyErr_Occurred())
            break;
        frame = step_out(frame);
    }
    Py_XDECREF(frame);
    return count;
}

/* Returns the scope of the user's frames. With `enter`, also reports each frame to the tracer as a call. */
static uint32_t walk_stack(bool enter) {
    user_frame frames[MAX_USER_FRAMES];
    size_t count = collect_user_frames(frames);
    if (!hs_state.recording)
        return HS_NONE;
    uint32_t scope = HS_NONE;
    for (size_t depth = count; depth > 0; depth--) {
        const user_frame *frame = &frames[depth - 1];
        scope = hs_line_tracer_scope(&recorder->lines, scope, frame->function, frame->line);
        if (enter)
            hs_line_tracer_on_call(&recorder->lines, frame->code, frame->function, frame->line);
    }
    return scope;
}

uint32_t hs_frames_current_scope(void) {
    return walk_stack(false);
}

void hs_frames_enter_running(void) {
    walk_stack(true);
}

/* Returns a list of (filename, line) for the line scopes that are new, and counts them as reported. */
static PyObject *take_new_locations(void) {
    PyObject *locations = PyList_New(0);
    while (locations && hs_state.reported_scopes < recorder->lines.nodes.len) {
        const hs_scope_node *node = &recorder->lines.nodes.at[hs_state.reported_scopes];
        hs_state.reported_scopes++;
        if (node->function == HS_NONE)
            continue;
        PyObject *filename = PyList_GET_ITEM(hs_state.filenames, node->function);
        PyObject *location = Py_BuildValue("(OI)", filename, node->line);
        if (!location || PyList_Append(locations, location) < 0)
            Py_CLEAR(locations);
        Py_XDECREF(location);
    }
    return locations;
}

int hs_frames_log_new_lines(void) {
    if (!hs_state.recording || hs_state.reported_scopes == recorder->lines.nodes.len)
        return 0;
    PyObject *locations = take_new_locations();
    if (!locations)
        return hs_session_handle_error();
    int status = hs_session_log_source_lines(locations);
    Py_DECREF(locations);
    return status < 0 ? -1 : 0;
}
