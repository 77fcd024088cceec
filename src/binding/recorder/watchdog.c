/* What a running job does for those who watch it: it takes a window on a signal, and says where it is when it
 * stalls, or nears its memory limit. */
#include "binding/recorder/state.h"

#include "base/clock.h"
#include "base/ticker.h"
#include "system/self.h"

/* A process takes memory no faster than this, so one that is far from its limit need not be looked at often.
 */
enum { MOST_BYTES_A_NS = 4, FILLING_STAGES = 16 };
#define SHORTEST_PAUSE_NS (20 * HS_MS)

static hs_guest *const g = &hs_the_guest;

static hs_ticker watchdog;
static unsigned long beats_seen;
static int64_t next_beat_check_ns, limit_bytes, next_filling_bytes;

static void ask_for_window(int number) {
    (void)number;
    g->window_asked = 1;
}

/* The texts are the log's. */
typedef struct {
    uint32_t file, line, function, source;
} place;

/* The training thread may run on meanwhile, so the host is called without marking the guest as busy. */
static bool find_place(place *out) {
    PyObject *answer = g->recording ? PyObject_CallMethod(g->host, "find_line", "k", g->thread) : NULL;
    const char *file, *function, *source;
    bool found =
        answer && PyArg_ParseTuple(answer, "yIyy", &file, &out->line, &function, &source) && g->recording;
    if (found) {
        out->file = hs_log_text(&g->recorder.log, hs_slice_of(file));
        out->function = hs_log_text(&g->recorder.log, hs_slice_of(function));
        out->source = hs_log_text(&g->recorder.log, hs_slice_of(source));
    }
    Py_XDECREF(answer);
    PyErr_Clear();
    return found;
}

static void log_stall(place at) {
    hs_recorder *r = &g->recorder;
    hs_log_append(&r->log, &(hs_record){.type = HS_RECORD_STALL,
                                        .kind = r->depth ? hs_recorder_top(r)->kind + 1 : 0,
                                        .flags = r->episode_start_ns ? r->episode + 1 : 0,
                                        .stall = {hs_now_ns(), at.file, at.line, at.function, at.source}});
}

/* The kernel kills without a word, so this is the only way to learn which line took the memory. */
static void log_filling(place at, int64_t bytes) {
    hs_log *log = &g->recorder.log;
    hs_log_append(log, &(hs_record){.type = HS_RECORD_LINES,
                                    .kind = HS_LINES_SOURCE,
                                    .lines = {at.file, at.line, at.line, at.source}});
    hs_log_append(log, &(hs_record){.type = HS_RECORD_CLUE,
                                    .kind = HS_CLUE_FILLING,
                                    .clue = {at.file, at.line, .value = (double)bytes}});
}

static bool has_stalled(int64_t now_ns) {
    if (now_ns < next_beat_check_ns)
        return false;
    unsigned long beats = g->beats;
    bool stalled = beats == beats_seen;
    beats_seen = beats;
    next_beat_check_ns = now_ns + (stalled ? 2 * HS_SECOND : HS_SECOND);
    return stalled;
}

/* While passes keep ending and memory is ample, this thread never asks for the GIL, and Python does not know
 * of it. */
static int64_t look(void *context) {
    (void)context;
    int64_t now_ns = hs_now_ns(), bytes = hs_own_bytes();
    bool stalled = has_stalled(now_ns), fills = bytes >= next_filling_bytes;
    if (stalled || fills) {
        PyGILState_STATE state = PyGILState_Ensure();
        place at;
        bool found = find_place(&at);
        if (found && stalled && g->beats == beats_seen)
            log_stall(at);
        if (found && fills && !g->busy)
            log_filling(at, bytes);
        PyGILState_Release(state);
    }
    next_filling_bytes = fills ? bytes + limit_bytes / FILLING_STAGES : next_filling_bytes;
    return hs_max(SHORTEST_PAUSE_NS,
                  hs_min(next_beat_check_ns - now_ns, (next_filling_bytes - bytes) / MOST_BYTES_A_NS));
}

void hs_live_start(void) {
    struct sigaction present;
    if (sigaction(HS_WINDOW_SIGNAL, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(HS_WINDOW_SIGNAL, &(struct sigaction){.sa_handler = ask_for_window, .sa_flags = SA_RESTART},
                  NULL);
    beats_seen = g->beats - 1;
    if (watchdog.running)
        return;
    next_beat_check_ns = 0;
    limit_bytes = hs_limit_bytes();
    next_filling_bytes = limit_bytes / 2;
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
