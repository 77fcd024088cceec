#include "binding/recorder/capture.h"

bool hs_capture_keep_span(hs_capture *capture, const hs_open_span *span) {
    if (span->kind == HS_SPAN_ZERO_GRAD) /* After a replay, the update's gradients would be gone. */
        Py_CLEAR(capture->optimizer);
    if (span->kind == HS_SPAN_FETCH || span->kind == HS_SPAN_ZERO_GRAD || span->kind == HS_SPAN_REPLAY ||
        span->flags & HS_SPAN_RAISED)
        return true;
    hs_open_span kept = {span->kind, span->flags, HS_NONE, span->object_id, span->batch};
    if (kept.kind == HS_SPAN_FORWARD && kept.flags & HS_SPAN_GRAPH) /* Autograd takes no part in a replay. */
        kept.flags |= HS_SPAN_NO_PROBE;
    return hs_vec_push(&capture->spans, kept);
}

void hs_capture_clear(hs_capture *capture) {
    hs_capture ended = *capture; /* Releasing an object may run any code. */
    *capture = (hs_capture){0};
    hs_vec_free(&ended.spans);
    Py_XDECREF(ended.loss);
    Py_XDECREF(ended.optimizer);
}
