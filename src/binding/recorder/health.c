#include "binding/recorder/health.h"

#include "base/clock.h"
#include "binding/recorder/autograd_probe.h"
#include "binding/recorder/observer.h"
#include "binding/recorder/own_code.h"
#include "binding/recorder/session.h"
#include "binding/recorder/span_cache.h"
#include "tensor/stats.h"

static hs_health_sampler *const sampler = &hs_state.recorder.health;
static const hs_window_scheduler *const scheduler = &hs_state.recorder.scheduler;

static PyObject *tensor_type; /* torch.Tensor. */
static PyObject *dtypes;      /* A tuple of torch's dtypes, in the order of hs_dtype. */
/* Interned. */
static PyObject *is_cpu_name, *dtype_name, *numel_name, *data_ptr_name, *storage_name, *nbytes_name,
    *offset_name;

/* Reading a loss. These helpers return 0 or false after a failure, and leave the exception set. */

static int64_t call_for_integer(PyObject *tensor, PyObject *method_name) {
    PyObject *result = PyObject_CallMethodNoArgs(tensor, method_name);
    int64_t number = result ? PyLong_AsLongLong(result) : 0;
    Py_XDECREF(result);
    return PyErr_Occurred() ? 0 : number;
}

static bool is_on_cpu(PyObject *tensor) {
    PyObject *is_cpu = PyObject_GetAttr(tensor, is_cpu_name);
    bool on_cpu = is_cpu == Py_True;
    Py_XDECREF(is_cpu);
    return on_cpu;
}

/* Returns HS_DTYPES for a dtype that the engine cannot read. */
static hs_dtype dtype_of(PyObject *tensor) {
    PyObject *dtype = PyObject_GetAttr(tensor, dtype_name);
    hs_dtype kind = 0;
    while (kind < HS_DTYPES && dtype != PyTuple_GET_ITEM(dtypes, kind))
        kind++;
    Py_XDECREF(dtype);
    return kind;
}

/* A script can shrink a storage, and leave its tensors as they are. An empty one has no address. */
static bool is_within_storage(PyObject *scalar, hs_dtype dtype) {
    int64_t offset = call_for_integer(scalar, offset_name);
    if (!offset)
        return true;
    PyObject *storage = PyObject_CallMethodNoArgs(scalar, storage_name);
    int64_t storage_bytes = storage ? call_for_integer(storage, nbytes_name) : 0;
    Py_XDECREF(storage);
    return storage_bytes && (offset + 1) * (int64_t)hs_dtype_bytes(dtype) <= storage_bytes;
}

/* Reads a CPU scalar from its memory. item() is an operator, and would show in the script's profiles. */
static bool read_scalar(PyObject *tensor, double *value) {
    hs_dtype dtype = dtype_of(tensor);
    bool is_readable = dtype < HS_DTYPES && is_within_storage(tensor, dtype) && !PyErr_Occurred();
    intptr_t address = is_readable ? call_for_integer(tensor, data_ptr_name) : 0;
    if (!address)
        return false;
    *value = hs_value_at((const void *)address, dtype); /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

typedef int sampling_callback(PyObject *object, int64_t step, int64_t time_ns, int64_t *extra_cost_ns);

/* Calls the session inside an overhead span, and charges the cost to the sampler's budget. */
static int call_and_charge(sampling_callback *callback, PyObject *object, int64_t step, int64_t time_ns) {
    int64_t start_ns = hs_now_ns();
    int64_t extra_cost_ns = 0;
    bool in_overhead = hs_state_begin_overhead();
    int status = callback(object, step, time_ns, &extra_cost_ns);
    hs_state_end_overhead(in_overhead);
    if (status > 0 && hs_state.recording)
        sampler->cost_ns += hs_now_ns() - start_ns + extra_cost_ns;
    return status < 0 ? -1 : 0;
}

static int read_loss_from_gpu(PyObject *loss, int64_t step, int64_t time_ns) {
    if (hs_state.recorder.is_muted)
        Py_XSETREF(hs_state.capture.loss, Py_NewRef(loss));
    /* In a window, the copy would show as the script's own. */
    bool can_read =
        !hs_state.capture.is_open && !hs_this_thread.compiled_depth && !hs_state.recorder.lines.running;
    if (!can_read || !hs_health_sampler_claim_gpu_loss(sampler, step, time_ns))
        return 0;
    return call_and_charge(hs_session_read_loss_later, loss, step, time_ns);
}

int hs_health_read_loss(PyObject *loss, int64_t step, int64_t time_ns) {
    if (hs_observer_is_on() && !hs_state.recorder.is_muted)
        return hs_observer_see_loss(loss);
    if ((PyObject *)Py_TYPE(loss) != tensor_type)
        return 0;
    int64_t start_ns = hs_now_ns();
    double value = 0;
    hs_own_code entered = hs_span_cache_reads_are_unseen() ? (hs_own_code){0} : hs_own_code_enter();
    bool is_scalar = call_for_integer(loss, numel_name) == 1;
    bool on_cpu = is_scalar && is_on_cpu(loss);
    bool has_value = on_cpu && read_scalar(loss, &value);
    hs_own_code_leave(&entered);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyErr_Clear(); /* data_ptr() raises for a tensor inside a functional transform, which has no memory. */
    if (!hs_state.recording)
        return 0;
    sampler->cost_ns += hs_now_ns() - start_ns;
    if (is_scalar && !on_cpu)
        return read_loss_from_gpu(loss, step, time_ns);
    bool became_nonfinite = has_value && hs_health_sampler_add_loss(sampler, step, time_ns, value);
    if (!became_nonfinite || hs_this_thread.compiled_depth)
        return 0;
    /* If the weights hold NaN or Inf already, the previous update put them there. */
    return call_and_charge(hs_session_check_nonfinite_loss, loss, step, time_ns);
}

/* Gradient usage, which the session judges from the gradients around backward passes and updates. */

static bool usage_check_is_due(int64_t step) {
    return hs_state.recording && !hs_this_thread.compiled_depth && !hs_state.capture.is_open &&
           hs_health_sampler_checks_usage(sampler, step);
}

typedef int usage_callback(PyObject *object, int64_t step);

/* Calls the session inside an overhead span, if a check is due. */
static int check_usage(usage_callback *callback, PyObject *object, int64_t step) {
    if (!usage_check_is_due(step))
        return 0;
    bool in_overhead = hs_state_begin_overhead();
    int status = callback(object, step);
    hs_state_end_overhead(in_overhead);
    return status < 0 ? -1 : 0;
}

int hs_health_after_update(PyObject *optimizer, int64_t step, int64_t time_ns) {
    hs_state.last_update_ns = time_ns;
    if (!hs_state.recording || hs_observer_is_on())
        return 0;
    if (hs_this_thread.compiled_depth) {
        Py_XSETREF(hs_state.unsampled_optimizer, Py_NewRef(optimizer));
        return 0;
    }
    /* Under a loss scaler, a replay may skip the update and leave the gradients scaled, and nothing would
     * tell. */
    if (hs_state.recorder.is_muted && !sampler->has_loss_scaler)
        Py_XSETREF(hs_state.capture.optimizer, Py_NewRef(optimizer));
    if (hs_state.capture.is_open)
        return 0;
    bool in_window = scheduler->open != HS_WINDOW_NONE;
    if (hs_health_sampler_claim_gradients(sampler, step, time_ns, in_window) &&
        call_and_charge(hs_session_sample_gradients, optimizer, step, time_ns) < 0)
        return -1;
    return check_usage(hs_session_check_usage_after_update, optimizer, step);
}

/* Borrows the tensor, or the tuple of several, that a backward call starts from. Returns NULL for
 * autograd.grad(), which differentiates something other than the loss. */
static PyObject *backward_root(const hs_call *call) {
    PyObject *root = hs_call_first(call);
    if (!hs_state.recording || !root || hs_call_keyword(call, "accumulate_grad") == Py_False)
        return NULL;
    return PyTuple_Check(root) && PyTuple_GET_SIZE(root) == 1 ? PyTuple_GET_ITEM(root, 0) : root;
}

int hs_health_before_backward(const hs_call *call) {
    PyObject *root = backward_root(call);
    int64_t step = hs_state_current_step();
    if (root && hs_observer_is_on()) /* The pass may end the step, and the observer needs the loss by then. */
        return hs_state.loss_was_read ? 0 : hs_health_read_loss(root, step, hs_now_ns());
    if (!root || !usage_check_is_due(step))
        return 0;
    return hs_session_check_usage_before_backward(root, step) < 0 ? -1 : 0;
}

/* Probes the loss's graph, if no forward pass of this step got a probe. That happens when the model is
 * compiled, or is a plain function and not a module. */
static int probe_root(PyObject *root, int64_t step) {
    const hs_graph_retention *graphs = &hs_state.recorder.graphs;
    if (!hs_state.recording || hs_this_thread.compiled_depth || hs_state.recorder.is_muted ||
        graphs->latest_step == step || !hs_graph_retention_wants_probe(graphs, step))
        return 0;
    PyObject *probe = (PyObject *)hs_autograd_probe_new(HS_NONE);
    if (!probe)
        return hs_session_handle_error();
    int status = hs_session_watch_output(root, probe);
    Py_DECREF(probe);
    return status < 0 ? -1 : 0;
}

int hs_health_after_backward(const hs_call *call, int64_t step, int64_t time_ns) {
    PyObject *root = backward_root(call);
    if (!root)
        return 0;
    bool loss_was_read = hs_state.loss_was_read;
    hs_state.loss_was_read = false;
    if (hs_observer_is_on())
        return 0;
    if (!loss_was_read && hs_health_read_loss(root, step, time_ns) < 0)
        return -1;
    if (probe_root(root, step) < 0 || check_usage(hs_session_check_usage_after_backward, root, step) < 0)
        return -1;
    /* In the first step, the script may simply not have created its optimizer yet. */
    bool updates_by_hand = !scheduler->optimizers && !scheduler->cycles && step != 1;
    return updates_by_hand && !hs_state.recorder.is_muted ? hs_health_after_update(Py_None, step, time_ns)
                                                          : 0;
}

/* Functions for Python, which _engine.pyi describes. */

HS_FUNCTION(know_tensors) {
    PyObject *type, *dtype_tuple;
    if (!PyArg_ParseTuple(args, "OO!", &type, &PyTuple_Type, &dtype_tuple))
        return NULL;
    if (PyTuple_GET_SIZE(dtype_tuple) != HS_DTYPES)
        return PyErr_Format(PyExc_ValueError, "expected %d dtypes", HS_DTYPES);
    Py_XSETREF(tensor_type, Py_NewRef(type));
    Py_XSETREF(dtypes, Py_NewRef(dtype_tuple));
    Py_RETURN_NONE;
}

HS_FUNCTION_O(log_unscaled_loss, loss) {
    if (!hs_state.recording || !hs_state_on_training_thread())
        Py_RETURN_NONE;
    sampler->has_loss_scaler = true;
    hs_state.loss_was_read = true;
    return hs_py_none_or_error(hs_health_read_loss(loss, hs_state_current_step(), hs_now_ns()));
}

HS_FUNCTION(log_loss) {
    long long step, time_ns;
    double loss;
    if (!PyArg_ParseTuple(args, "LLd", &step, &time_ns, &loss))
        return NULL;
    if (hs_state.recording)
        hs_health_sampler_add_loss(sampler, step, time_ns, loss);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(conclude_health) {
    if (!hs_state.recording)
        Py_RETURN_NONE;
    int status = call_and_charge(hs_session_conclude_health, Py_None, scheduler->steps_ended, hs_now_ns());
    if (hs_state.recording) {
        hs_health_sampler_flush(sampler);
        hs_trend_triggers_log_shared_rss(&hs_state.recorder.trends);
    }
    return hs_py_none_or_error(status);
}

int hs_health_register(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(know_tensors, METH_VARARGS),
        HS_ENTRY(log_unscaled_loss, METH_O),
        HS_ENTRY(log_loss, METH_VARARGS),
        HS_ENTRY(conclude_health, METH_NOARGS),
        {0},
    };
    bool ok = hs_py_intern(&is_cpu_name, "is_cpu") && hs_py_intern(&dtype_name, "dtype") &&
              hs_py_intern(&numel_name, "numel") && hs_py_intern(&data_ptr_name, "data_ptr") &&
              hs_py_intern(&storage_name, "untyped_storage") && hs_py_intern(&nbytes_name, "nbytes") &&
              hs_py_intern(&offset_name, "storage_offset");
    return ok ? PyModule_AddFunctions(module, functions) : -1;
}
