/* stall_events.h: begins a stall event, such as a compile or a checkpoint, and finds its line. */
#pragma once

#include "binding/recorder/state.h"

/* Returns 1 if the event began; end it with hs_recorder_end_stall. Returns 0 if this thread does not work for
 * the training thread or another event is open, and -1 with an exception. */
int hs_stall_events_begin(hs_stall_kind kind);
