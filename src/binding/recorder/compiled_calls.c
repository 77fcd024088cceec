#include "binding/recorder/compiled_calls.h"

#include "base/clock.h"
#include "binding/recorder/health.h"
#include "binding/recorder/intercept.h"
#include "binding/recorder/session.h"
#include "binding/recorder/spans.h"

static hs_recorder *const recorder = &hs_state.recorder;
static int threads_inside;

void hs_compiled_calls_enter(void) {
    hs_this_thread.compiled_depth++;
    if (hs_this_thread.compiled_depth > 1)
        return;
    threads_inside++;
    if (threads_inside == 1)
        hs_intercept_use_exact_types(true);
}

void hs_compiled_calls_leave(void) {
    assert(hs_this_thread.compiled_depth > 0);
    hs_this_thread.compiled_depth--;
    if (hs_this_thread.compiled_depth)
        return;
    threads_inside--;
    if (!threads_inside)
        hs_intercept_use_exact_types(false);
}

void hs_compiled_calls_after_fork(void) {
    threads_inside = hs_this_thread.compiled_depth > 0;
    hs_intercept_use_exact_types(threads_inside);
}

/* What enter_compiled() returns, and torch calls on the way out. */
typedef struct {
    PyObject_HEAD
    unsigned long thread; /* 0 once the call has ended. */
    unsigned long recording_id;
    bool has_span, watches_weights;
} compiled_call;

/* torch's own optimizers break the graph, so their hooks fire. Any other may be compiled into the call, and
 * then shows only in its weights. Those are watched until a hook has seen an update. */
static int begin_span(compiled_call *call) {
    int status = hs_spans_should_record(HS_SPAN_FORWARD);
    if (status > 0 && !hs_state.has_hooked_update)
        status = hs_session_watch_weights(&call->watches_weights);
    if (status <= 0 || !hs_state.recording)
        return status < 0 ? -1 : 0;
    status = hs_spans_begin((hs_open_span){.kind = HS_SPAN_FORWARD,
                                           .flags = HS_SPAN_NO_PROBE,
                                           .object_id = HS_NONE,
                                           .batch = hs_state.latest_batch});
    call->has_span = status > 0;
    call->recording_id = hs_state.recording_id;
    return status;
}

static hs_open_span *span_of(const compiled_call *call) {
    bool is_current = call->has_span && hs_state.recording && call->recording_id == hs_state.recording_id;
    hs_open_span *top = is_current && hs_state_on_training_thread() ? hs_recorder_top(recorder) : NULL;
    return top && top->kind == HS_SPAN_FORWARD ? top : NULL;
}

/* If an update was compiled into the call, makes the span's latest piece that update. Returns 0 or -1. */
static int find_update(const compiled_call *call, int64_t end_ns) {
    bool has_new_gradients = recorder->scheduler.backwards != hs_state.backwards_at_compiled_update;
    if (!call->watches_weights || hs_state.has_hooked_update || !has_new_gradients)
        return 0;
    PyObject *optimizer = NULL;
    int status = hs_session_find_compiled_update(&optimizer);
    hs_open_span *span = span_of(call);
    if (optimizer && span) {
        *span = (hs_open_span){.kind = HS_SPAN_OPTIMIZER,
                               .scope = HS_NONE,
                               .object_id = hs_spans_optimizer_id(optimizer),
                               .start_ns = span->start_ns};
        Py_XSETREF(hs_state.unsampled_optimizer, Py_NewRef(optimizer));
        hs_state.last_update_ns = end_ns - 1;
        hs_state.backwards_at_compiled_update = recorder->scheduler.backwards;
    }
    Py_XDECREF(optimizer);
    return status < 0 ? -1 : 0;
}

static int end_span(const compiled_call *call) {
    int64_t end_ns = hs_now_ns();
    if (find_update(call, end_ns) < 0)
        return -1;
    if (!hs_state.recording || !recorder->depth)
        return 0;
    PyObject *optimizer = hs_state.unsampled_optimizer;
    hs_state.unsampled_optimizer = NULL;
    /* An update that a hook saw inside the call has ended its step already. */
    int64_t step = recorder->scheduler.steps_ended + (hs_recorder_top(recorder)->kind == HS_SPAN_OPTIMIZER);
    int status = hs_spans_end(end_ns, NULL);
    if (status == 0 && optimizer)
        status = hs_health_after_update(optimizer, step, hs_state.last_update_ns);
    Py_XDECREF(optimizer);
    return status;
}

/* Returns whether the call had not ended before. */
static bool leave_once(compiled_call *call) {
    if (call->thread != PyThread_get_thread_ident())
        return false;
    call->thread = 0;
    hs_compiled_calls_leave();
    return true;
}

static PyObject *end_call(PyObject *self, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    compiled_call *call = (compiled_call *)self;
    return hs_py_none_or_error(leave_once(call) && span_of(call) ? end_span(call) : 0);
}

/* On some errors torch drops its exit hooks without calling them. */
static void free_call(PyObject *self) {
    compiled_call *call = (compiled_call *)self;
    if (leave_once(call) && span_of(call))
        hs_recorder_end_raised_span(recorder, hs_now_ns());
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject call_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hotstep._engine.CompiledCall",
    .tp_basicsize = sizeof(compiled_call),
    .tp_dealloc = free_call,
    .tp_call = end_call,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

HS_FUNCTION_NOARGS(enter_compiled) {
    compiled_call *call = (compiled_call *)call_type.tp_alloc(&call_type, 0);
    if (!call)
        return NULL;
    if (!hs_this_thread.compiled_depth && begin_span(call) < 0) {
        Py_DECREF(call);
        return NULL;
    }
    call->thread = PyThread_get_thread_ident();
    hs_compiled_calls_enter();
    return (PyObject *)call;
}

int hs_compiled_calls_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(enter_compiled, METH_NOARGS), {0}};
    return PyType_Ready(&call_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
