#include "binding/recorder/graphs.h"

#include "base/clock.h"
#include "binding/recorder/health.h"
#include "binding/recorder/session.h"
#include "binding/recorder/spans.h"
#include "binding/recorder/windows.h"

static hs_recorder *const recorder = &hs_state.recorder;
static hs_capture *const capture = &hs_state.capture;

static int log_replayed_span(hs_open_span span, PyObject *optimizer) {
    if (span.kind == HS_SPAN_BACKWARD || span.kind == HS_SPAN_OPTIMIZER)
        hs_recorder_replay_trains(recorder);
    int64_t step = hs_state_current_step();
    int status = hs_spans_begin(span);
    if (status <= 0)
        return status;
    int64_t end_ns = hs_now_ns();
    if (hs_spans_end(end_ns, NULL) < 0)
        return -1;
    return optimizer != Py_None ? hs_health_after_update(optimizer, step, end_ns - 1) : 0;
}

int hs_graphs_log_replayed(PyObject *graph) {
    hs_graph_contents contents;
    int status = hs_state.recording ? hs_session_describe_graph(graph, &contents) : 0;
    if (status <= 0)
        return status;
    status = hs_health_read_loss(contents.loss, hs_state_current_step(), hs_now_ns());
    size_t count = contents.spans.len / sizeof(hs_open_span);
    /* A graph in which no model was seen, such as one of plain functions, stands for a forward pass. */
    hs_open_span span = {.kind = HS_SPAN_FORWARD, .object_id = HS_NONE};
    for (size_t i = 0; status >= 0 && hs_state.recording && (i < count || i == 0); i++) {
        if (count)
            memcpy(&span, contents.spans.at + i * sizeof span, sizeof span);
        status = log_replayed_span(span, i + 1 == count ? contents.optimizer : Py_None);
    }
    Py_DECREF(contents.owner);
    return status < 0 ? -1 : 0;
}

/* Functions for Python, which _engine.pyi describes. */

HS_FUNCTION_NOARGS(before_capture) {
    bool can_close = hs_state_on_training_thread() && !hs_recorder_is_in(recorder, HS_SPAN_BACKWARD);
    return hs_py_none_or_error(hs_state.recording && can_close ? hs_windows_set_aside() : 0);
}

HS_FUNCTION_NOARGS(begin_capture) {
    if (!hs_state.recording)
        Py_RETURN_NONE;
    capture->is_open = true;
    if (hs_state_on_training_thread() && !recorder->depth) {
        hs_recorder_begin_stall(recorder, HS_STALL_CAPTURE, HS_NONE);
        recorder->is_muted = true;
    }
    Py_RETURN_NONE;
}

static PyObject *borrow_or_none(PyObject *object) {
    return object ? object : Py_None;
}

HS_FUNCTION_NOARGS(end_capture) {
    const char *spans = capture->spans.len ? (const char *)capture->spans.at : "";
    PyObject *kept = Py_BuildValue("y#OO", spans, (Py_ssize_t)(capture->spans.len * sizeof(hs_open_span)),
                                   borrow_or_none(capture->loss), borrow_or_none(capture->optimizer));
    hs_capture_clear(capture);
    recorder->is_muted = false;
    if (hs_state.recording)
        hs_recorder_end_stall(recorder, HS_STALL_CAPTURE, hs_now_ns());
    return kept;
}

int hs_graphs_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(before_capture, METH_NOARGS),
        HS_ENTRY(begin_capture, METH_NOARGS),
        HS_ENTRY(end_capture, METH_NOARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
