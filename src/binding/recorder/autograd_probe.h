/* autograd_probe.h: a callable that the session registers as a hook on nodes of an autograd graph. Autograd
 * calls the probe if a backward pass reaches a node, and frees it with the nodes. That tells whether a
 * forward pass was trained on, and how long its graph lives. */
#pragma once

#include "binding/binding.h"

typedef struct {
    PyObject_HEAD
    PyObject *weak_references;
    unsigned long recording_id;
    uint64_t record;     /* The forward pass's record, which the caller sets. 0 once the probe has fired. */
    uint32_t scope;      /* The forward pass's call site, or HS_NONE. */
    uint32_t generation; /* See record/graph_retention.h. */
} hs_autograd_probe;

/* Returns a new probe for the present step, or NULL with an exception set. Requires a recording. */
hs_autograd_probe *hs_autograd_probe_new(uint32_t scope);

/* Readies the probe's type. Python has no need to name the type, so nothing is added to the module. */
int hs_autograd_probe_register(PyObject *module);
