/* capture.h: what is kept while a CUDA graph is captured, for graphs.h to log at each replay. */
#pragma once

#include "binding/binding.h"

#include "base/vec.h"
#include "record/open_span.h"

/* Zero-initialise it. */
typedef struct {
    bool is_open; /* On any thread. Waiting for the GPU, or even querying it, would invalidate the capture. */
    HS_VEC(hs_open_span) spans;
    PyObject *loss, *optimizer; /* The last of each that was seen, or NULL. Owned. */
} hs_capture;

/* Keeps a span that has ended, if it counts towards steps. False if out of memory. */
HS_MUST_USE bool hs_capture_keep_span(hs_capture *capture, const hs_open_span *span);
/* Releases all that was kept, and zeroes `capture`. */
void hs_capture_clear(hs_capture *capture);
