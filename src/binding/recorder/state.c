#include "binding/recorder/state.h"

#include "base/clock.h"

hs_guest hs_the_guest;
static hs_guest *const g = &hs_the_guest;

/* Python's half ends the recording, since it may have a profiler to stop. */
static void give_up(PyObject *reason) {
    bool was_busy = g->busy;
    g->busy = true;
    PyObject *result = reason && g->host ? PyObject_CallMethod(g->host, "fail", "O", reason) : NULL;
    g->busy = was_busy;
    Py_XDECREF(result);
    PyErr_Clear();
    hs_guest_stop(true);
}

int hs_guest_absorb(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    give_up(value);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return 0;
}

PyObject *hs_guest_ask(const char *method, const char *format, ...) {
    if (!g->host)
        return NULL;
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values),
             *function = args ? PyObject_GetAttrString(g->host, method) : NULL;
    va_end(values);
    bool was_busy = g->busy;
    g->busy = true;
    PyObject *result = function ? PyObject_CallObject(function, args) : NULL;
    g->busy = was_busy;
    Py_XDECREF(function);
    Py_XDECREF(args);
    if (!result)
        hs_guest_absorb();
    return result;
}

int hs_guest_outcome(PyObject *result) {
    Py_XDECREF(result);
    return !result && PyErr_Occurred() ? -1 : 0;
}

bool hs_guest_begin_overhead(void) {
    bool admitted = g->recording && hs_recorder_admits(&g->recorder, HS_SPAN_OVERHEAD);
    if (admitted)
        hs_recorder_begin(&g->recorder, (hs_activity){.kind = HS_SPAN_OVERHEAD, .scope = HS_NONE});
    return admitted;
}

void hs_guest_end_overhead(bool begun) {
    if (begun && g->recording && g->recorder.depth)
        hs_recorder_end(&g->recorder, hs_now_ns());
}

int hs_guest_note_lines(void) {
    const hs_lines_tracer *lines = &g->recorder.lines;
    if (!g->recording || g->noted_scopes == lines->nodes.len)
        return 0;
    PyObject *places = PyList_New(0);
    for (; places && g->noted_scopes < lines->nodes.len; g->noted_scopes++) {
        const hs_node *node = &lines->nodes.at[g->noted_scopes];
        if (node->function == HS_NONE)
            continue;
        PyObject *place = Py_BuildValue("(OI)", PyList_GET_ITEM(g->filenames, node->function), node->line);
        if (!place || PyList_Append(places, place) < 0)
            Py_CLEAR(places);
        Py_XDECREF(place);
    }
    return places ? hs_guest_outcome(hs_guest_ask("note_lines", "(N)", places)) : hs_guest_absorb();
}

/* Training may move to another thread, but a helper thread that loads data or calls a model must not take
 * over. One that only loads data may have come first; the fetch that it is in is then dropped. */
static bool claim_thread(hs_span_kind kind) {
    hs_recorder *r = &g->recorder;
    unsigned long thread = PyThread_get_thread_ident();
    bool is_first_work = kind != HS_SPAN_FETCH && !r->schedule.forwards;
    if (thread != g->thread && !r->schedule.open &&
        (r->depth ? is_first_work && r->stack->kind == HS_SPAN_FETCH
                  : is_first_work || kind == HS_SPAN_OPTIMIZER)) {
        g->thread = thread;
        r->depth = 0;
    }
    return thread == g->thread;
}

int hs_guest_admits(hs_span_kind kind) {
    if (g->busy)
        return 0;
    if (g->armed && !g->blind) {
        g->armed = false;
        if (hs_guest_outcome(hs_guest_ask("start", "()")) < 0)
            return -1;
    }
    if (g->recording && hs_log_failed(&g->recorder.log) && hs_windows_can_move()) {
        PyObject *reason = PyUnicode_DecodeFSDefault(g->recorder.log.err.message);
        give_up(reason);
        Py_XDECREF(reason);
    }
    if (!g->recording || !claim_thread(kind))
        return 0;
    hs_activity *top = hs_recorder_top(&g->recorder);
    if (top && top->kind == HS_SPAN_OPTIMIZER && g->optimizer_frame &&
        !hs_frame_is_running(g->optimizer_frame)) {
        top->flags |= HS_SPAN_RAISED;
        hs_recorder_end(&g->recorder, hs_now_ns());
        Py_CLEAR(g->optimizer_frame);
    }
    return hs_recorder_admits(&g->recorder, kind);
}

/* The first time that a place is met, the host reads the source around it. */
static int study_place(const hs_activity *activity) {
    const hs_lines_tracer *lines = &g->recorder.lines;
    bool new_call = activity->kind == HS_SPAN_FORWARD && activity->scope != HS_NONE &&
                    !lines->nodes.at[activity->scope].site.sightings;
    if (!new_call && (lines->running || g->noted_scopes == lines->nodes.len))
        return 0;
    bool begun = hs_guest_begin_overhead();
    int status = new_call ? hs_guest_outcome(hs_guest_ask("note_call", "(I)", activity->batch)) : 0;
    if (status == 0)
        status = hs_guest_note_lines();
    hs_guest_end_overhead(begun);
    return status;
}

int hs_guest_begin(hs_activity activity) {
    hs_recorder *r = &g->recorder;
    /* Only these two are ever pointed at, and walking the stack is most of a hook's cost. */
    bool placed = !g->blind && (activity.kind == HS_SPAN_FETCH || activity.kind == HS_SPAN_FORWARD);
    activity.scope = placed ? hs_present_scope(false) : HS_NONE;
    if (PyErr_Occurred() || (placed && g->recording && study_place(&activity) < 0))
        return -1;
    if (g->recording && !r->depth &&
        hs_guest_move(hs_schedule_before(&r->schedule, &r->lines, &activity), hs_now_ns()) < 0)
        return -1;
    if (!g->recording || !hs_recorder_admits(r, activity.kind))
        return 0;
    hs_recorder_begin(r, activity);
    if (hs_gpu_show_phase() == 0)
        return g->recording;
    if (g->recording) { /* The call will not be made after all. */
        hs_recorder_top(r)->flags |= HS_SPAN_RAISED;
        hs_recorder_end(r, hs_now_ns());
    }
    return -1;
}

int hs_guest_end(int64_t end_ns, uint64_t *record) {
    hs_recorder *r = &g->recorder;
    hs_activity ended = *hs_recorder_top(r);
    uint64_t index = hs_recorder_end(r, end_ns);
    if (record)
        *record = index;
    if (ended.flags & (HS_SPAN_RAISED | HS_SPAN_OPENING))
        return hs_gpu_show_phase();
    if (g->window_asked) {
        g->window_asked = 0;
        r->schedule.asked = true;
    }
    if (ended.kind != HS_SPAN_FETCH && ended.kind != HS_SPAN_ZERO_GRAD)
        g->beats++;
    int64_t ends = r->schedule.ends;
    hs_move move = hs_schedule_after(&r->schedule, &r->lines, &ended);
    bool ends_step = r->schedule.ends != ends;
    if (ends_step)
        hs_schedule_step_ended(&r->schedule, g->step_end_ns = end_ns);
    if ((ends_step && (hs_gpu_end_step(end_ns) < 0 || hs_guest_after_step(end_ns) < 0)) ||
        hs_gpu_show_phase() < 0)
        return -1;
    return g->recording ? hs_guest_move(move, end_ns) : 0;
}

/* The first time that a line pauses the job, the host looks up what decides how often it does. */
static uint32_t place_episode(void) {
    uint32_t scope = hs_present_scope(false);
    if (scope == HS_NONE || PyErr_Occurred() || g->recorder.lines.nodes.at[scope].has_paused)
        return scope;
    g->recorder.lines.nodes.at[scope].has_paused = true;
    if (hs_guest_outcome(hs_guest_ask("note_pause", "()")) == 0)
        hs_guest_note_lines();
    return scope;
}

/* Autograd's own threads act for the training thread, while that waits for a backward pass. */
int hs_guest_begin_episode(hs_episode_kind kind) {
    hs_recorder *r = &g->recorder;
    bool is_training = PyThread_get_thread_ident() == g->thread;
    if (!g->recording || r->episode_start_ns ||
        !(is_training || (kind != HS_EPISODE_CHECKPOINT && hs_recorder_is_in(r, HS_SPAN_BACKWARD))))
        return 0;
    bool placed = is_training && kind != HS_EPISODE_WAIT && !g->blind && !g->busy;
    uint32_t scope = placed ? place_episode() : r->depth ? hs_recorder_top(r)->scope : HS_NONE;
    return PyErr_Occurred() ? -1 : g->recording && hs_recorder_begin_episode(r, kind, scope);
}

void hs_guest_stop(bool owns_log) {
    g->armed = false;
    if (!g->recording)
        return;
    hs_tracer_stop();
    g->recording = false;
    g->generation++;
    g->too_dense = g->on_gpu = g->shows_phases = g->loss_was_read = false;
    g->updated_ns = 0;
    hs_recorder_close(&g->recorder, owns_log);
    g->recorder = (hs_recorder){0};
    hs_map_free(&g->function_of);
    Py_CLEAR(g->codes);
    Py_CLEAR(g->filenames);
    Py_CLEAR(g->unsampled);
    Py_CLEAR(g->optimizer_frame);
}
