/* The functions through which Python's half drives the recorder. _engine.pyi says what each is for. All but
 * the first two do nothing unless a recording is under way. */
#include "binding/recorder/state.h"

#include "base/clock.h"

static hs_guest *const g = &hs_the_guest;

static uint32_t text_id(const char *bytes) {
    return hs_log_text(&g->recorder.log, hs_slice_of(bytes));
}

HS_FUNCTION(arm) {
    Py_XSETREF(g->host, Py_NewRef(args));
    g->armed = true;
    Py_RETURN_NONE;
}

HS_FUNCTION(start) {
    const char *path;
    int chosen;
    long long window_start, window_count, stop_after, stop_after_ns, optimizers;
    if (!PyArg_ParseTuple(args, "ypLLLLL", &path, &chosen, &window_start, &window_count, &stop_after,
                          &stop_after_ns, &optimizers))
        return NULL;
    hs_guest_stop(true);
    Py_XSETREF(g->codes, PyList_New(0));
    Py_XSETREF(g->filenames, PyList_New(0));
    if (!g->codes || !g->filenames)
        return NULL;
    hs_error err;
    if (hs_recorder_open(&g->recorder, path,
                         (hs_plan){chosen, window_start, window_count, stop_after, stop_after_ns},
                         &err) != HS_OK)
        return hs_py_raise(&err);
    g->recorder.schedule.optimizers = optimizers;
    g->thread = PyThread_get_thread_ident();
    g->noted_scopes = 0;
    g->blind = 0;
    g->recording = true;
    hs_guest_new_nodes();
    return hs_none_unless(PyErr_Occurred() ? -1 : 0);
}

HS_FUNCTION(go_live) {
    g->shows_phases = args == Py_True;
    hs_live_start();
    Py_RETURN_NONE;
}

HS_FUNCTION(stop) {
    if (args == Py_False) /* The fork may have come from inside a callback that will never return. */
        g->busy = false;
    hs_live_stop(args == Py_True);
    hs_guest_stop(args == Py_True);
    Py_RETURN_NONE;
}

HS_FUNCTION(mark) {
    (void)args;
    int status = hs_guest_admits(HS_SPAN_MARK);
    if (status > 0)
        status = hs_guest_begin((hs_activity){.kind = HS_SPAN_MARK});
    return hs_none_unless(status > 0 ? hs_guest_end(hs_recorder_top(&g->recorder)->start_ns, NULL) : status);
}

HS_FUNCTION(begin_update) {
    PyObject *frame;
    unsigned subject;
    if (!PyArg_ParseTuple(args, "OI", &frame, &subject))
        return NULL;
    /* Updates that run inside backward are a part of it, and steps then end with the pass. */
    if (hs_recorder_is_in(&g->recorder, HS_SPAN_BACKWARD))
        g->recorder.schedule.optimizers = 0;
    int status = hs_guest_admits(HS_SPAN_OPTIMIZER);
    if (status > 0 &&
        (status = hs_guest_begin((hs_activity){.kind = HS_SPAN_OPTIMIZER, .subject = subject})) > 0)
        Py_XSETREF(g->optimizer_frame, Py_NewRef(frame));
    return hs_none_unless(status);
}

/* The span may be someone else's to end, as a loss scaler's is. */
HS_FUNCTION(end_update) {
    PyObject *frame, *optimizer;
    if (!PyArg_ParseTuple(args, "OO", &frame, &optimizer))
        return NULL;
    int64_t end_ns = hs_now_ns(), step = g->recorder.schedule.ends + 1;
    bool ends_span = frame == g->optimizer_frame;
    if (!hs_recorder_is_in(&g->recorder, HS_SPAN_OPTIMIZER) || PyThread_get_thread_ident() != g->thread ||
        (g->optimizer_frame && !ends_span))
        Py_RETURN_NONE;
    Py_CLEAR(g->optimizer_frame);
    if (ends_span && hs_guest_end(end_ns, NULL) < 0)
        return NULL;
    return hs_none_unless(hs_guest_after_update(optimizer, step, end_ns - 1));
}

HS_FUNCTION(begin_compiled) {
    unsigned batch;
    if (!PyArg_ParseTuple(args, "I", &batch))
        return NULL;
    int begun = g->blind ? 0 : hs_guest_admits(HS_SPAN_FORWARD);
    if (begun > 0)
        begun = hs_guest_begin((hs_activity){
            .kind = HS_SPAN_FORWARD, .flags = HS_SPAN_UNWATCHED, .subject = HS_NONE, .batch = batch});
    if (begun < 0)
        return NULL;
    g->blind++;
    return PyBool_FromLong(begun);
}

/* An optimizer that was compiled in tells of itself only now. The latest piece of the span was its work. */
HS_FUNCTION(end_compiled) {
    int begun;
    PyObject *optimizer;
    unsigned number;
    if (!PyArg_ParseTuple(args, "pOI", &begun, &optimizer, &number))
        return NULL;
    g->blind -= g->blind > 0;
    hs_activity *top = g->recording ? hs_recorder_top(&g->recorder) : NULL;
    if (!begun || !top || top->kind != HS_SPAN_FORWARD)
        Py_RETURN_NONE;
    int64_t end_ns = hs_now_ns(), step = g->recorder.schedule.ends + (optimizer != Py_None);
    if (optimizer != Py_None) {
        *top = (hs_activity){
            .kind = HS_SPAN_OPTIMIZER, .scope = HS_NONE, .subject = number, .start_ns = top->start_ns};
        Py_XSETREF(g->unsampled, Py_NewRef(optimizer));
        g->updated_ns = end_ns - 1;
    }
    PyObject *updated = g->unsampled;
    g->unsampled = NULL;
    int status = hs_guest_end(end_ns, NULL);
    if (status == 0 && updated)
        status = hs_guest_after_update(updated, step, g->updated_ns);
    Py_XDECREF(updated);
    return hs_none_unless(status);
}

HS_FUNCTION(begin_wait) {
    (void)args;
    return hs_none_unless(
        hs_recorder_is_in(&g->recorder, HS_SPAN_BACKWARD) ? hs_guest_begin_episode(HS_EPISODE_WAIT) : 0);
}

HS_FUNCTION(note_profiled) {
    long long start_ns;
    if (!PyArg_ParseTuple(args, "L", &start_ns))
        return NULL;
    if (g->recording)
        hs_recorder_log_episode(&g->recorder, HS_EPISODE_PROFILER, HS_NONE, start_ns, hs_now_ns());
    Py_RETURN_NONE;
}

HS_FUNCTION(note_worker) {
    hs_record record = {.type = HS_RECORD_WORKER};
    if (!PyArg_ParseTuple(args, "I", &record.id))
        return NULL;
    if (g->recording)
        hs_log_append(&g->recorder.log, &record);
    Py_RETURN_NONE;
}

HS_FUNCTION(note_optimizer) {
    (void)args;
    hs_schedule_optimizer_made(&g->recorder.schedule);
    Py_RETURN_NONE;
}

HS_FUNCTION(note_fact) {
    int fact;
    long long number;
    const char *text;
    if (!PyArg_ParseTuple(args, "iLy", &fact, &number, &text))
        return NULL;
    if (g->recording)
        hs_log_fact(&g->recorder.log, (hs_fact)fact, number, text);
    Py_RETURN_NONE;
}

HS_FUNCTION(note_lines) {
    hs_record record = {.type = HS_RECORD_LINES};
    const char *file, *text;
    if (!PyArg_ParseTuple(args, "byIIy", &record.kind, &file, &record.lines.first, &record.lines.last, &text))
        return NULL;
    if (g->recording) {
        record.lines.file = text_id(file);
        record.lines.text = text_id(text);
        hs_log_append(&g->recorder.log, &record);
    }
    Py_RETURN_NONE;
}

HS_FUNCTION(note_module) {
    hs_record record = {.type = HS_RECORD_MODULE};
    const char *path, *type;
    if (!PyArg_ParseTuple(args, "Iyy", &record.id, &path, &type))
        return NULL;
    if (g->recording) {
        record.module.path = text_id(path);
        record.module.type = text_id(type);
        hs_log_append(&g->recorder.log, &record);
    }
    Py_RETURN_NONE;
}

HS_FUNCTION(note_loader) {
    hs_record record = {.type = HS_RECORD_LOADER};
    int made_here;
    if (!PyArg_ParseTuple(args, "IIIbp", &record.loader.number, &record.loader.batch, &record.loader.workers,
                          &record.flags, &made_here))
        return NULL;
    record.id = made_here && g->recording ? hs_present_scope(false) : HS_NONE;
    if (g->recording)
        hs_log_append(&g->recorder.log, &record);
    return hs_none_unless(PyErr_Occurred() ? -1 : hs_guest_note_lines());
}

static int add_constants(PyObject *module) {
#define CONSTANT(name)   \
    {                    \
        #name, HS_##name \
    }
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(SPAN_FETCH),         CONSTANT(SPAN_FORWARD),         CONSTANT(SPAN_BACKWARD),
        CONSTANT(SPAN_OPTIMIZER),     CONSTANT(SPAN_ZERO_GRAD),       CONSTANT(SPAN_OVERHEAD),
        CONSTANT(SPAN_OPENING),       CONSTANT(SPAN_EVAL_MODE),       CONSTANT(SPAN_GRAPH),
        CONSTANT(SPAN_UNWATCHED),     CONSTANT(SPAN_INNER),           CONSTANT(LOADER_STREAM),
        CONSTANT(LINES_FEEDS_BACK),   CONSTANT(FACT_WARNING),         CONSTANT(FACT_RANK),
        CONSTANT(FACT_PEAK_RSS),      CONSTANT(FACT_TORCH_VERSION),   CONSTANT(LINES_SOURCE),
        CONSTANT(LINES_FREE_LOOP),    CONSTANT(LINES_MAKE_BATCH),     CONSTANT(LINES_PREPARE_BATCH),
        CONSTANT(LINES_BESIDE_BATCH), CONSTANT(LINES_SET_BATCH_SIZE), CONSTANT(FACT_ALIVE),
        CONSTANT(FACT_WORLD_SIZE),    CONSTANT(EPISODE_COMPILE),      CONSTANT(EPISODE_CHECKPOINT),
        CONSTANT(EPISODE_WAIT),       CONSTANT(EPISODE_EMPTY_CACHE),  CONSTANT(LOADER_RESTARTS),
        CONSTANT(LOADER_BY_LIBRARY),  CONSTANT(LOADER_PINS),          CONSTANT(LINES_IGNORE),
        CONSTANT(LINES_LISTING),
    };
    for (size_t i = 0; i < HS_COUNT(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return PyModule_AddStringConstant(module, "LOG_SUFFIX", HS_LOG_SUFFIX) < 0 ||
                   PyModule_AddStringConstant(module, "WORKER_SUFFIX", HS_WORKER_SUFFIX) < 0 ||
                   PyModule_AddStringConstant(module, "LAST_STEP_MARK", HS_LAST_STEP_MARK) < 0
               ? -1
               : PyModule_AddStringConstant(module, "TORCH_MARK", HS_TORCH_MARK);
}

int hs_py_add_recorder(PyObject *module) {
    static PyMethodDef functions[] = {
        HS_ENTRY(arm, METH_O),
        HS_ENTRY(start, METH_VARARGS),
        HS_ENTRY(go_live, METH_O),
        HS_ENTRY(stop, METH_O),
        HS_ENTRY(mark, METH_NOARGS),
        HS_ENTRY(begin_update, METH_VARARGS),
        HS_ENTRY(end_update, METH_VARARGS),
        HS_ENTRY(begin_compiled, METH_VARARGS),
        HS_ENTRY(end_compiled, METH_VARARGS),
        HS_ENTRY(begin_wait, METH_NOARGS),
        HS_ENTRY(note_profiled, METH_VARARGS),
        HS_ENTRY(note_worker, METH_VARARGS),
        HS_ENTRY(note_optimizer, METH_NOARGS),
        HS_ENTRY(note_fact, METH_VARARGS),
        HS_ENTRY(note_lines, METH_VARARGS),
        HS_ENTRY(note_module, METH_VARARGS),
        HS_ENTRY(note_loader, METH_VARARGS),
        {0},
    };
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : add_constants(module);
}
