#include "binding/recorder/autograd_probe.h"

#include "binding/recorder/state.h"

/* A graph, and so its probe, can outlive the recording that it was made in. */
static bool is_current(const hs_autograd_probe *probe) {
    return hs_state.recording && probe->recording_id == hs_state.recording_id;
}

static PyObject *fire_probe(PyObject *self, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    hs_autograd_probe *probe = (hs_autograd_probe *)self;
    if (probe->record && is_current(probe))
        hs_recorder_mark_reached(&hs_state.recorder, probe->record, probe->scope);
    probe->record = 0;
    Py_RETURN_NONE;
}

static void free_probe(PyObject *self) {
    const hs_autograd_probe *probe = (hs_autograd_probe *)self;
    if (probe->weak_references)
        PyObject_ClearWeakRefs(self);
    if (is_current(probe))
        hs_graph_retention_remove_probe(&hs_state.recorder.graphs, probe->generation);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject probe_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hotstep._engine.Probe",
    .tp_basicsize = sizeof(hs_autograd_probe),
    .tp_weaklistoffset = offsetof(hs_autograd_probe, weak_references),
    .tp_dealloc = free_probe,
    .tp_call = fire_probe,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

hs_autograd_probe *hs_autograd_probe_new(uint32_t scope) {
    assert(hs_state.recording);
    hs_autograd_probe *probe = PyObject_New(hs_autograd_probe, &probe_type);
    if (!probe)
        return NULL;
    probe->weak_references = NULL;
    probe->recording_id = hs_state.recording_id;
    probe->record = 0;
    probe->scope = scope;
    probe->generation = hs_graph_retention_add_probe(&hs_state.recorder.graphs, hs_state_current_step());
    return probe;
}

int hs_autograd_probe_register(PyObject *Py_UNUSED(module)) {
    return PyType_Ready(&probe_type);
}
