#include "binding/recorder/state.h"

#include "base/clock.h"

hs_recorder_state hs_state;
_Thread_local hs_thread_state hs_this_thread;

uint32_t hs_state_log_text(const char *text) {
    assert(hs_state.recording);
    return hs_log_text(&hs_state.recorder.log, hs_slice_of(text));
}

bool hs_state_begin_overhead(void) {
    if (!hs_state.recording || !hs_state_on_training_thread() ||
        !hs_recorder_can_begin(&hs_state.recorder, HS_SPAN_OVERHEAD))
        return false;
    hs_recorder_begin(&hs_state.recorder, (hs_open_span){.kind = HS_SPAN_OVERHEAD, .scope = HS_NONE});
    return true;
}

void hs_state_end_overhead(bool begun) {
    if (begun && hs_state.recording && hs_state.recorder.depth)
        hs_recorder_end(&hs_state.recorder, hs_now_ns());
}
