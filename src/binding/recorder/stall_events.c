#include "binding/recorder/stall_events.h"

#include "binding/recorder/frames.h"
#include "binding/recorder/session.h"

static hs_recorder *const recorder = &hs_state.recorder;

/* Returns the present scope. The first time that a scope stalls the job, the session looks up what decides
 * how often it does so. Check PyErr_Occurred. */
static uint32_t locate_stall(void) {
    uint32_t scope = hs_frames_current_scope();
    if (scope == HS_NONE || PyErr_Occurred() || recorder->lines.nodes.at[scope].has_stalled)
        return scope;
    recorder->lines.nodes.at[scope].has_stalled = true;
    if (hs_session_inspect_stall_site() >= 0)
        hs_frames_log_new_lines();
    return scope;
}

int hs_stall_events_begin(hs_stall_kind kind) {
    if (!hs_state.recording || recorder->stall_start_ns)
        return 0;
    /* During a backward pass, autograd's threads work for the training thread. A checkpoint on another thread
     * is a background save, which stalls nothing. */
    bool on_training_thread = hs_state_on_training_thread();
    if (!on_training_thread &&
        (kind == HS_STALL_CHECKPOINT || !hs_recorder_is_in(recorder, HS_SPAN_BACKWARD)))
        return 0;
    bool walks_stack = on_training_thread && kind != HS_STALL_WAIT && hs_state_in_user_code();
    uint32_t scope = walks_stack ? locate_stall() : hs_recorder_top_scope(recorder);
    if (PyErr_Occurred())
        return -1;
    return hs_state.recording && hs_recorder_begin_stall(recorder, kind, scope);
}
