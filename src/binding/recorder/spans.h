/* spans.h: begins and ends the training thread's spans, and does all that follows from them: counting steps,
 * opening and closing windows, and sampling at the end of a step. */
#pragma once

#include "binding/recorder/state.h"

/* Returns 1 if a call of this kind, on this thread and at this moment, should get a span; else 0, or -1. It
 * also starts the recording if the hooks are armed, and may make this thread the training thread. */
int hs_spans_should_record(hs_span_kind kind);
/* Fills in the span's scope and begins it. Requires hs_spans_should_record. Returns 1 if the span began, 0 if
 * the recording ended instead, or -1. */
int hs_spans_begin(hs_open_span span);

/* Where the innermost span is, so that the hook that began it can find it again. */
typedef struct {
    unsigned long recording_id;
    size_t depth;
} hs_span_position;

hs_span_position hs_spans_position(void);
/* False if the recording has ended or been replaced since, or another thread has taken over. */
bool hs_spans_is_innermost(hs_span_position position);

/* The object id of an optimizer's spans: 31 bits of its address. */
static inline uint32_t hs_spans_optimizer_id(const PyObject *optimizer) {
    return (uint32_t)((uintptr_t)optimizer >> 4 & INT32_MAX);
}

/* Ends the innermost span. `record`, if not NULL, receives the index of the span's record before any Python
 * runs. Returns 0 or -1. */
int hs_spans_end(int64_t end_ns, uint64_t *record);
