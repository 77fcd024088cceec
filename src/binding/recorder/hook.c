/* Hook(original, kind, before, after, caller, episode, any_thread): stands in for one of torch's functions or
 * methods. Being C, it leaves no frame in a traceback, and does not shift the line that a warning points at.
 *
 *   kind    The span that a call is, or -1 for none: then only the callbacks run.
 *   before  (args, kwargs) -> (subject, batch, flags), or None if this call is no span after all.
 *   after   (args, result). For a forward pass it is (result, probe) -> flags, and runs only when in doubt.
 *   caller  For Module._call_impl: the only code that is handed the hook.
 *   episode The episode that a call is, or -1. Such a hook has no kind and no callbacks.
 *   any_thread  False keeps a hook with no kind to the training thread. While a callback runs, other hooks do
 * not. */
#include "binding/recorder/state.h"

#include "base/clock.h"

#include <frameobject.h>

static hs_guest *const g = &hs_the_guest;

typedef struct {
    PyObject_HEAD
    PyObject *original, *before, *after, *caller, *dict;
    int kind, episode, any_thread;
} hook;

/* NULL after any failure; see hs_guest_ask. */
static PyObject *call_back(PyObject *callback, PyObject *first, PyObject *second) {
    g->busy = true;
    PyObject *result = PyObject_CallFunctionObjArgs(callback, first, second ? second : Py_None, NULL);
    g->busy = false;
    if (!result)
        hs_guest_absorb();
    return result;
}

static int tell(PyObject *callback, PyObject *first, PyObject *second) {
    return callback == Py_None ? 0 : hs_guest_outcome(call_back(callback, first, second));
}

static bool is_in_window(void) {
    return g->recording && g->recorder.lines.running && !g->busy && !g->blind &&
           PyThread_get_thread_ident() == g->thread;
}

/* In a window, a module's call is a scope. */
static PyObject *call_original(hook *h, PyObject *args, PyObject *kwargs) {
    if (h->kind != HS_SPAN_FORWARD || !is_in_window() || !PyTuple_GET_SIZE(args))
        return PyObject_Call(h->original, args, kwargs);
    PyObject *number =
        hs_guest_check_budget() < 0 ? NULL : hs_guest_ask("number_module", "(O)", PyTuple_GET_ITEM(args, 0));
    if (!number && PyErr_Occurred())
        return NULL;
    if (number && g->recording)
        hs_lines_enter(&g->recorder.lines, args, HS_SCOPE_MODULE,
                       (uint32_t)PyLong_AsUnsignedLongMask(number));
    Py_XDECREF(number);
    PyObject *result = PyObject_Call(h->original, args, kwargs);
    if (g->recording)
        hs_lines_leave(&g->recorder.lines, args);
    return result;
}

static int begin(hook *h, PyObject *args, PyObject *kwargs) {
    int admitted = hs_guest_admits(h->kind);
    if (admitted <= 0)
        return admitted;
    hs_activity activity = {.kind = h->kind};
    if (h->before != Py_None && !g->blind) {
        PyObject *facts = call_back(h->before, args, kwargs);
        bool is_span = facts && facts != Py_None &&
                       PyArg_ParseTuple(facts, "III", &activity.subject, &activity.batch, &activity.flags);
        Py_XDECREF(facts);
        if (!is_span || !g->recording)
            return PyErr_Occurred() ? hs_guest_absorb() : 0;
    }
    if (h->kind == HS_SPAN_BACKWARD && hs_guest_before_backward(args, kwargs) < 0)
        return -1;
    return g->recording ? hs_guest_begin(activity) : 0;
}

static int end_forward(hook *h, PyObject *result, int64_t end_ns) {
    hs_activity *forward = hs_recorder_top(&g->recorder);
    if (!(forward->flags & HS_SPAN_GRAPH) || forward->learned)
        return hs_guest_end(end_ns, NULL);
    hs_recorder *r = &g->recorder;
    if (!hs_recorder_doubts(r, forward) && !hs_graphs_want(&r->graphs, r->schedule.ends + 1)) {
        forward->flags |= HS_SPAN_UNWATCHED;
        return hs_guest_end(end_ns, NULL);
    }
    hs_probe *p = hs_probe_new(forward->scope);
    if (!p)
        return hs_guest_absorb();
    PyObject *flags = call_back(h->after, result, (PyObject *)p);
    if (g->recording)
        forward->flags = (forward->flags & ~HS_SPAN_GRAPH) |
                         (flags ? (unsigned)PyLong_AsUnsignedLongMask(flags) : HS_SPAN_RAISED);
    int status = g->recording ? hs_guest_end(end_ns, &p->record) : 0;
    Py_XDECREF(flags);
    Py_DECREF(p);
    return PyErr_Occurred() ? -1 : status;
}

static int end(hook *h, PyObject *args, PyObject *kwargs, PyObject *result, size_t depth) {
    int64_t end_ns = hs_now_ns(), step = g->recorder.schedule.ends + 1;
    /* An optimizer inside may have raised, and so never ended. */
    while (g->recorder.depth > depth || (!result && g->recorder.depth == depth)) {
        hs_recorder_top(&g->recorder)->flags |= HS_SPAN_RAISED;
        hs_recorder_end(&g->recorder, end_ns);
    }
    if (!result || g->recorder.depth != depth)
        return 0;
    if (h->kind == HS_SPAN_FORWARD)
        return end_forward(h, result, end_ns);
    if (hs_guest_end(end_ns, NULL) < 0)
        return -1;
    if (h->kind == HS_SPAN_BACKWARD)
        return hs_guest_after_backward(args, kwargs, step, end_ns - 1);
    return g->recording && !g->blind ? tell(h->after, args, result) : 0;
}

static PyObject *call_episode(hook *h, PyObject *args, PyObject *kwargs) {
    int begun = hs_guest_begin_episode(h->episode);
    PyObject *result = begun < 0 ? NULL : PyObject_Call(h->original, args, kwargs);
    if (begun > 0 && g->recording)
        hs_recorder_end_episode(&g->recorder, h->episode, hs_now_ns());
    return result;
}

static PyObject *call_hook(PyObject *self, PyObject *args, PyObject *kwargs) {
    hook *h = (hook *)self;
    if (h->episode >= 0)
        return call_episode(h, args, kwargs);
    bool only_tells =
        h->kind < 0 && !g->busy && !g->blind &&
        (g->armed || (g->recording && (h->any_thread || PyThread_get_thread_ident() == g->thread)));
    int begun = h->kind >= 0 ? begin(h, args, kwargs) : only_tells ? tell(h->before, args, kwargs) : 0;
    if (begun < 0)
        return NULL;
    unsigned long generation = g->generation;
    size_t depth = g->recorder.depth;
    PyObject *result = call_original(h, args, kwargs);
    int status = 0;
    if (begun && g->recording && generation == g->generation && PyThread_get_thread_ident() == g->thread)
        status = end(h, args, kwargs, result, depth);
    else if (only_tells && result && !g->busy)
        status = tell(h->after, args, result);
    if (status < 0)
        Py_CLEAR(result);
    return result;
}

static bool is_called_by(PyObject *code) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *running = frame ? PyFrame_GetCode(frame) : NULL;
    Py_XDECREF(running);
    return (PyObject *)running == code;
}

/* A submodule is bound straight to torch's own method, so the depth of a model costs nothing. */
static PyObject *bind_hook(PyObject *self, PyObject *instance, PyObject *type) {
    (void)type;
    hook *h = (hook *)self;
    if (!instance || instance == Py_None)
        return Py_NewRef(h->caller == Py_None ? self : h->original);
    bool wanted = h->caller == Py_None ||
                  ((g->armed || (g->recording &&
                                 (g->recorder.lines.running || hs_recorder_admits(&g->recorder, h->kind)))) &&
                   is_called_by(h->caller));
    return PyMethod_New(wanted ? self : h->original, instance);
}

static PyObject *new_hook(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"original", "kind", "before", "after", "caller", "episode", "any_thread", NULL};
    PyObject *original, *before = Py_None, *after = Py_None, *caller = Py_None;
    int kind = -1, episode = -1, any_thread = true;
    hook *h = PyArg_ParseTupleAndKeywords(args, kwargs, "O|iOOOip", names, &original, &kind, &before, &after,
                                          &caller, &episode, &any_thread)
                  ? (hook *)type->tp_alloc(type, 0)
                  : NULL;
    if (h) {
        h->original = Py_NewRef(original);
        h->before = Py_NewRef(before);
        h->after = Py_NewRef(after);
        h->caller = Py_NewRef(caller);
        h->kind = kind;
        h->episode = episode;
        h->any_thread = any_thread;
    }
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

int hs_py_add_hook(PyObject *module) {
    return PyModule_AddType(module, &hook_type);
}
