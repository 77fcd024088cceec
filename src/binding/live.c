/* What a running job does for those who watch it: it takes a window on a signal, and says where it is when it
 * stalls. */
#include "binding/guest.h"

#include "base/clock.h"
#include "base/ticker.h"

static hs_guest *const g = &hs_the_guest;

static hs_ticker watchdog;
static unsigned long beats_seen;

static void ask_for_window(int number) {
    (void)number;
    g->window_asked = 1;
}

/* The training thread may run on meanwhile, so the host is called without marking the guest as busy. */
static void log_stall(void) {
    PyObject *place = PyObject_CallMethod(g->host, "find_line", "k", g->thread);
    hs_record record = {.type = HS_RECORD_STALL};
    const char *file, *function, *source;
    if (place && PyArg_ParseTuple(place, "yIyy", &file, &record.stall.line, &function, &source) &&
        g->recording && g->beats == beats_seen) {
        hs_recorder *r = &g->recorder;
        record.kind = r->depth ? hs_recorder_top(r)->kind + 1 : 0;
        record.flags = r->episode_start_ns ? r->episode + 1 : 0;
        record.stall.time_ns = hs_now_ns();
        record.stall.file = hs_log_text(&r->log, hs_slice_of(file));
        record.stall.function = hs_log_text(&r->log, hs_slice_of(function));
        record.stall.source = hs_log_text(&r->log, hs_slice_of(source));
        hs_log_append(&r->log, &record);
    }
    Py_XDECREF(place);
    PyErr_Clear();
}

/* While passes keep ending, this thread never asks for the GIL, and Python does not know of it. */
static int64_t look(void *context) {
    (void)context;
    unsigned long beats = g->beats;
    bool stalled = beats == beats_seen;
    beats_seen = beats;
    if (stalled) {
        PyGILState_STATE state = PyGILState_Ensure();
        if (g->recording)
            log_stall();
        PyGILState_Release(state);
    }
    return stalled ? 2 * HS_SECOND : HS_SECOND;
}

void hs_live_start(void) {
    struct sigaction present;
    if (sigaction(HS_WINDOW_SIGNAL, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(HS_WINDOW_SIGNAL, &(struct sigaction){.sa_handler = ask_for_window, .sa_flags = SA_RESTART},
                  NULL);
    beats_seen = g->beats - 1;
    if (!watchdog.running)
        hs_ticker_start(&watchdog, look, NULL);
}

void hs_live_stop(bool owns_thread) {
    if (owns_thread) {
        PyThreadState *thread = PyEval_SaveThread();
        hs_ticker_stop(&watchdog);
        PyEval_RestoreThread(thread);
    }
    watchdog = (hs_ticker){0};
}
