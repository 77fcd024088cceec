/* state.h: the recorder as it lives inside a training process. There is one, since the hooks are global, and
 * the GIL guards it. Python's half is the host, hotstep/_recorder/session.py.
 *
 * A function here that returns -1 has an exception that the script must see: Ctrl-C, or the SystemExit of
 * --steps. Any other failure is reported once through the host, and ends the recording but not the job. */
#pragma once

#include "binding/binding.h"

#include "record/recorder.h"

#include <signal.h>

typedef struct {
    PyObject *host;
    bool armed; /* The first hook to fire asks the host to start recording. */
    bool recording;
    hs_recorder recorder;
    unsigned long generation; /* Tells this recording's probes and calls from an earlier one's. */
    unsigned long thread;     /* The training thread. No other is recorded. */
    bool busy;                /* In hotstep's own code, which no hook may re-enter. */
    int blind; /* In compiled code: its frames are not the user's, and Python that ran now would be compiled.
                */
    bool tracing;
    PyObject *optimizer_frame; /* The frame of a step() whose end will be told by a hook, unless it raises. */
    PyObject *unsampled; /* An optimizer that ran inside a compiled call, and is sampled when that ends. */
    size_t noted_scopes; /* The host has been given the lines of those before this. */
    hs_map function_of;  /* Code object to its index in the tracer; NOT_USERS for a library's. */
    PyObject *codes;     /* Keeps those code objects, and so their addresses, alive. */
    PyObject *filenames; /* For each of the tracer's functions. */
    int64_t nodes, nodes_counted_ns; /* How many autograd has made, when it was last asked. */
    int64_t step_end_ns, updated_ns;
    _Atomic unsigned long
        beats; /* Counts the passes and updates that have ended, for the watchdog's thread. */
    volatile sig_atomic_t window_asked;
    bool too_dense; /* For torch's profiler. */
    bool on_gpu, shows_phases;
    bool loss_was_read; /* Before a scaler got it, so the next backward pass's root is not the loss. */
} hs_guest;

extern hs_guest hs_the_guest;

/* Whether this thread, now, is one that an activity of `kind` would be recorded on. May start the recording.
 */
int hs_guest_admits(hs_span_kind kind);
/* The activity must be admitted; its scope is filled in. 1 if it began, 0 if the recording ended instead. */
int hs_guest_begin(hs_activity activity);
/* Ends the innermost activity. `record`, if not NULL, gets its record before a window can move. */
int hs_guest_end(int64_t end_ns, uint64_t *record);
/* 0 if this thread is not training, or is in an episode already. */
int hs_guest_begin_episode(hs_episode_kind kind);
/* No step is charged for what happens between these two. */
bool hs_guest_begin_overhead(void);
void hs_guest_end_overhead(bool begun);
/* Gives the host the lines that it has not seen yet. */
int hs_guest_note_lines(void);
void hs_guest_stop(bool owns_log);

/* Calls a method of the host. NULL after any failure, with the exception still set only if the script must
 * see it. */
PyObject *hs_guest_ask(const char *method, const char *format, ...);
/* Drops such an answer. */
int hs_guest_outcome(PyObject *result);
/* Deals with the exception that is set in that same way. Returns -1 if it stays. */
int hs_guest_absorb(void);

/* windows.c */
bool hs_windows_can_move(void);
int hs_guest_move(hs_move move, int64_t now_ns);
/* Cuts the window if it is spent, and this is a safe moment. */
int hs_guest_check_budget(void);
/* How many nodes autograd has made since the last call; check PyErr_Occurred. */
int64_t hs_guest_new_nodes(void);

/* gpu.c. The second tells the host of the present step and phase, if it marks those for Nsight. */
int hs_gpu_end_step(int64_t end_ns);
int hs_gpu_show_phase(void);

/* health.c. `time_ns` lies within the step. An optimizer of None stands for updates by hand. */
int hs_guest_before_backward(PyObject *args, PyObject *kwargs);
int hs_guest_after_backward(PyObject *args, PyObject *kwargs, int64_t step, int64_t time_ns);
int hs_guest_after_update(PyObject *optimizer, int64_t step, int64_t time_ns);

/* probe.c. Autograd calls a probe when a backward pass reaches the node that holds it, and frees it with that
 * node. A new one is NULL after a failure, with the exception set. */
typedef struct {
    PyObject_HEAD
    unsigned long generation;
    uint64_t record; /* Of the forward pass that it reports on; 0 once it has fired. */
    uint32_t scope, cohort;
} hs_probe;

hs_probe *hs_probe_new(uint32_t scope);

/* trends.c */
int hs_guest_after_step(int64_t end_ns);

/* live.c. Stopping lets go of the GIL. A forked child has no watchdog's thread. */
void hs_live_start(void);
void hs_live_stop(bool owns_thread);

/* frames.c */
#define HS_NOT_USERS (HS_NONE - 1)
/* HS_NOT_USERS also after a failure; check PyErr_Occurred. */
uint32_t hs_function_of(PyCodeObject *code);
/* The scope of the user's frames on this thread's stack; with `enter`, the tracer is told of each. */
uint32_t hs_present_scope(bool enter);
bool hs_frame_is_running(PyObject *frame);

/* tracer.c. Starting fails quietly, and says so, where a debugger or coverage tool has the hook. */
bool hs_tracer_start(void);
void hs_tracer_stop(void);
