#include "binding/recorder/hook.h"

#include "base/clock.h"
#include "binding/recorder/autograd_probe.h"
#include "binding/recorder/graphs.h"
#include "binding/recorder/health.h"
#include "binding/recorder/session.h"
#include "binding/recorder/spans.h"
#include "binding/recorder/stall_events.h"
#include "binding/recorder/windows.h"

#include <frameobject.h>

static hs_recorder *const recorder = &hs_state.recorder;

typedef struct {
    PyObject_HEAD
    PyObject *original;
    PyObject *before, *after, *caller; /* None if not given. */
    PyObject *dict;                    /* For what functools.update_wrapper copies. */
    int span_kind, stall_kind;         /* -1 for none. */
    int any_thread;
} hook;

/* Calls `before` or `after` with other hooks switched off. `second` may be NULL, which is passed as None.
 * Returns NULL after any failure, with the exception still set only if the script must see it. */
static PyObject *call_callback(PyObject *callback, PyObject *first, PyObject *second) {
    hs_state.in_hook = true;
    PyObject *result = PyObject_CallFunctionObjArgs(callback, first, second ? second : Py_None, NULL);
    hs_state.in_hook = false;
    if (!result)
        hs_session_handle_error();
    return result;
}

/* Calls a callback, if it is not None, and drops its result. Returns 0 or -1. */
static int notify(PyObject *callback, PyObject *first, PyObject *second) {
    return callback == Py_None ? 0 : hs_session_check_result(call_callback(callback, first, second));
}

/* Hooks that record a span */

static bool is_in_window(void) {
    return hs_state.recording && recorder->lines.running && hs_state_in_user_code() &&
           hs_state_on_training_thread();
}

/* Calls a module as a scope of the line tracer. `args` begins with the module, and serves as the token. */
static PyObject *call_module_in_window(hook *h, PyObject *args, PyObject *kwargs) {
    if (hs_windows_enforce_limits() < 0)
        return NULL;
    uint32_t number = 0;
    int status = hs_session_number_module(PyTuple_GET_ITEM(args, 0), &number);
    if (status < 0)
        return NULL;
    if (status > 0 && hs_state.recording)
        hs_line_tracer_enter(&recorder->lines, args, HS_SCOPE_MODULE, number);
    PyObject *result = PyObject_Call(h->original, args, kwargs);
    if (hs_state.recording)
        hs_line_tracer_leave(&recorder->lines, args);
    return result;
}

static PyObject *call_original(hook *h, PyObject *args, PyObject *kwargs) {
    if (h->span_kind == HS_SPAN_FORWARD && is_in_window() && PyTuple_GET_SIZE(args))
        return call_module_in_window(h, args, kwargs);
    return PyObject_Call(h->original, args, kwargs);
}

/* Has `before` fill in the span. Returns 1, or 0 if the call gets no span after all, or -1. */
static int describe_span(hook *h, PyObject *args, PyObject *kwargs, hs_open_span *span) {
    PyObject *description = call_callback(h->before, args, kwargs);
    bool is_span = description && description != Py_None &&
                   PyArg_ParseTuple(description, "III", &span->object_id, &span->batch, &span->flags);
    Py_XDECREF(description);
    return is_span && hs_state.recording ? 1 : hs_session_handle_error();
}

/* Returns 1 if a span began, else 0 or -1. */
static int begin_span(hook *h, PyObject *args, PyObject *kwargs) {
    int status = hs_spans_should_record(h->span_kind);
    hs_open_span span = {.kind = h->span_kind};
    if (status > 0 && h->before != Py_None && !hs_state.compiled_depth)
        status = describe_span(h, args, kwargs, &span);
    if (status <= 0)
        return status;
    if (h->span_kind == HS_SPAN_BACKWARD && hs_health_before_backward(args, kwargs) < 0)
        return -1;
    return hs_state.recording ? hs_spans_begin(span) : 0;
}

/* Ends a forward span after `after` has attached a probe to its output. */
static int end_forward_with_probe(hook *h, hs_open_span *forward, PyObject *output, int64_t end_ns) {
    hs_autograd_probe *probe = hs_autograd_probe_new(forward->scope);
    if (!probe)
        return hs_session_handle_error();
    PyObject *flags = call_callback(h->after, output, (PyObject *)probe);
    int status = 0;
    if (hs_state.recording) {
        /* Until now the flag meant that grad mode was on. `after` has seen whether there is a graph. */
        forward->flags &= ~HS_SPAN_GRAPH;
        forward->flags |= flags ? (unsigned)PyLong_AsUnsignedLongMask(flags) : HS_SPAN_RAISED;
        status = hs_spans_end(end_ns, &probe->record);
    }
    Py_XDECREF(flags);
    Py_DECREF(probe);
    return PyErr_Occurred() ? -1 : status;
}

static int end_forward(hook *h, PyObject *output, int64_t end_ns) {
    hs_open_span *forward = hs_recorder_top(recorder);
    assert(forward);
    if ((forward->flags & HS_SPAN_GRAPH) && !forward->held_backward && !recorder->is_muted) {
        if (hs_recorder_needs_probe(recorder, forward) ||
            hs_graph_retention_wants_probe(&recorder->graphs, hs_state_current_step()))
            return end_forward_with_probe(h, forward, output, end_ns);
        forward->flags |= HS_SPAN_NO_PROBE;
    }
    return hs_spans_end(end_ns, NULL);
}

/* Ends the span at `depth` in the recorder's stack. `result` is NULL if the call raised. Returns 0 or -1. */
static int end_span(hook *h, PyObject *args, PyObject *kwargs, PyObject *result, size_t depth) {
    int64_t end_ns = hs_now_ns();
    int64_t step = hs_state_current_step();
    while (recorder->depth > depth) /* An optimizer inside the call raised, so its span never ended. */
        hs_recorder_end_raised_span(recorder, end_ns);
    if (recorder->depth != depth)
        return 0;
    if (!result) {
        hs_recorder_end_raised_span(recorder, end_ns);
        return 0;
    }
    if (h->span_kind == HS_SPAN_FORWARD)
        return end_forward(h, result, end_ns);
    if (hs_spans_end(end_ns, NULL) < 0)
        return -1;
    if (h->span_kind == HS_SPAN_BACKWARD)
        return hs_health_after_backward(args, kwargs, step, end_ns - 1);
    if (h->span_kind == HS_SPAN_REPLAY)
        return PyTuple_GET_SIZE(args) ? hs_graphs_log_replayed(PyTuple_GET_ITEM(args, 0)) : 0;
    return hs_state.recording && !hs_state.compiled_depth ? notify(h->after, args, result) : 0;
}

static PyObject *call_as_span(hook *h, PyObject *args, PyObject *kwargs) {
    int begun = begin_span(h, args, kwargs);
    if (begun < 0)
        return NULL;
    unsigned long recording_id = hs_state.recording_id;
    size_t depth = recorder->depth;
    PyObject *result = call_original(h, args, kwargs);
    /* During the call, the recording may have been replaced, or another thread may have taken over. */
    bool is_open =
        begun && hs_state.recording && recording_id == hs_state.recording_id && hs_state_on_training_thread();
    if (is_open && end_span(h, args, kwargs, result, depth) < 0)
        Py_CLEAR(result);
    return result;
}

/* Hooks that record no span */

static PyObject *call_as_stall_event(hook *h, PyObject *args, PyObject *kwargs) {
    int begun = hs_stall_events_begin(h->stall_kind);
    if (begun < 0)
        return NULL;
    PyObject *result = PyObject_Call(h->original, args, kwargs);
    if (begun && hs_state.recording)
        hs_recorder_end_stall(recorder, h->stall_kind, hs_now_ns());
    return result;
}

static bool should_notify(const hook *h) {
    if (!hs_state_in_user_code())
        return false;
    return hs_state.armed || (hs_state.recording && (h->any_thread || hs_state_on_training_thread()));
}

static PyObject *call_with_callbacks(hook *h, PyObject *args, PyObject *kwargs) {
    bool notifies = should_notify(h);
    if (notifies && notify(h->before, args, kwargs) < 0)
        return NULL;
    PyObject *result = PyObject_Call(h->original, args, kwargs);
    if (notifies && result && !hs_state.in_hook && notify(h->after, args, result) < 0)
        Py_CLEAR(result);
    return result;
}

/* The type */

static PyObject *call_hook(PyObject *self, PyObject *args, PyObject *kwargs) {
    hook *h = (hook *)self;
    if (h->stall_kind >= 0)
        return call_as_stall_event(h, args, kwargs);
    if (h->span_kind >= 0)
        return call_as_span(h, args, kwargs);
    return call_with_callbacks(h, args, kwargs);
}

static bool is_called_by(PyObject *code) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *running = frame ? PyFrame_GetCode(frame) : NULL;
    bool matches = (PyObject *)running == code;
    Py_XDECREF(running);
    return matches;
}

/* Whether a call now could start the recording, become a span, or become a scope in a window. */
static bool could_record(const hook *h) {
    if (hs_state.armed)
        return true;
    return hs_state.recording && (recorder->lines.running || hs_recorder_can_begin(recorder, h->span_kind));
}

/* The descriptor's __get__. A hook with a `caller` binds torch's own method whenever it would record
 * nothing. So outside a window, calls of submodules bypass the hook, and a model's depth costs nothing. */
static PyObject *bind_hook(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    hook *h = (hook *)self;
    if (!instance || instance == Py_None)
        return Py_NewRef(h->caller == Py_None ? self : h->original);
    bool binds_hook = h->caller == Py_None || (could_record(h) && is_called_by(h->caller));
    return PyMethod_New(binds_hook ? self : h->original, instance);
}

static PyObject *new_hook(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"original", "kind", "before", "after", "caller", "stall", "any_thread", NULL};
    PyObject *original, *before = Py_None, *after = Py_None, *caller = Py_None;
    int span_kind = -1, stall_kind = -1, any_thread = true;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|iOOOip", keywords, &original, &span_kind, &before,
                                     &after, &caller, &stall_kind, &any_thread))
        return NULL;
    hook *h = (hook *)type->tp_alloc(type, 0);
    if (!h)
        return NULL;
    h->original = Py_NewRef(original);
    h->before = Py_NewRef(before);
    h->after = Py_NewRef(after);
    h->caller = Py_NewRef(caller);
    h->span_kind = span_kind;
    h->stall_kind = stall_kind;
    h->any_thread = any_thread;
    return (PyObject *)h;
}

static int traverse_hook(PyObject *self, visitproc visit, void *arg) {
    const hook *h = (hook *)self;
    PyObject *const members[] = {h->original, h->before, h->after, h->caller, h->dict};
    for (size_t i = 0; i < HS_COUNT(members); i++)
        Py_VISIT(members[i]);
    return 0;
}

static void free_hook(PyObject *self) {
    hook *h = (hook *)self;
    PyObject_GC_UnTrack(self);
    PyObject *const members[] = {h->original, h->before, h->after, h->caller, h->dict};
    for (size_t i = 0; i < HS_COUNT(members); i++)
        Py_XDECREF(members[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyGetSetDef hook_attributes[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL}, {0}};

static PyTypeObject hook_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hotstep._engine.Hook",
    .tp_basicsize = sizeof(hook),
    .tp_dictoffset = offsetof(hook, dict),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = new_hook,
    .tp_dealloc = free_hook,
    .tp_traverse = traverse_hook,
    .tp_call = call_hook,
    .tp_descr_get = bind_hook,
    .tp_getset = hook_attributes,
};

int hs_hook_register(PyObject *module) {
    return PyModule_AddType(module, &hook_type);
}
