/* span_cache.h: keeps the session's descriptions of the latest few fetches and model calls, so that a step
 * like the one before runs none of hotstep's Python. It keeps none of the script's objects alive. */
#pragma once

#include "binding/recorder/intercept.h"
#include "record/window_scheduler.h"

/* All that a call's description depends on. It borrows from the call. */
typedef struct {
    PyObject *subject; /* The iterator or the module; NULL if the call cannot be cached. */
    /* The rest is for a model call. */
    const void *caller, *dtype; /* Only their identity counts. */
    bool is_training, has_grad;
    uint32_t loader_batch;
    Py_ssize_t dimensions, sizes[2]; /* Of the first input. */
} hs_call_key;

/* Runs no Python, and sets no exception. */
hs_call_key hs_span_cache_key(hs_span_kind kind, const hs_call *call);
/* Fills in `span` and returns 1; or returns 0 if such a call gets no span, or -1 if it is not cached. */
int hs_span_cache_find(const hs_call_key *key, hs_open_span *span);
/* `span` is NULL for a call that gets none. */
void hs_span_cache_add(const hs_call_key *key, const hs_open_span *span);

/* Whether reading a plain tensor's attributes is seen by nothing of the script's, even outside own code. */
bool hs_span_cache_reads_are_unseen(void);
/* Adds know_call_state() to the module. */
int hs_span_cache_register(PyObject *module);
