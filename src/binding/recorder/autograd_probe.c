/* The object that tells whether a backward pass reaches a graph, and how long that graph lives. */
#include "binding/recorder/state.h"

static hs_guest *const g = &hs_the_guest;

static bool is_current(const hs_probe *probe) {
    return g->recording && probe->generation == g->generation;
}

static PyObject *fire_probe(PyObject *self, PyObject *args, PyObject *kwargs) {
    (void)args, (void)kwargs;
    hs_probe *probe = (hs_probe *)self;
    if (probe->record && is_current(probe))
        hs_recorder_reached(&g->recorder, probe->record, probe->scope);
    probe->record = 0;
    Py_RETURN_NONE;
}

static void free_probe(PyObject *self) {
    const hs_probe *probe = (hs_probe *)self;
    if (is_current(probe))
        hs_graphs_leave(&g->recorder.graphs, probe->cohort);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject probe_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hotstep._engine.Probe",
    .tp_basicsize = sizeof(hs_probe),
    .tp_dealloc = free_probe,
    .tp_call = fire_probe,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

hs_probe *hs_probe_new(uint32_t scope) {
    hs_probe *probe = PyObject_New(hs_probe, &probe_type);
    if (probe) {
        probe->generation = g->generation;
        probe->record = 0;
        probe->scope = scope;
        probe->cohort = hs_graphs_join(&g->recorder.graphs, g->recorder.schedule.ends + 1);
    }
    return probe;
}

int hs_py_add_probe(void) {
    return PyType_Ready(&probe_type);
}
