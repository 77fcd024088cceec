/* line_events.h: subscribes to the interpreter's calls, returns and lines: through sys.monitoring from Python
 * 3.12 on, and through the C trace hook before that. No Python code runs to deliver an event. Only events
 * from the training thread are delivered, and none from hotstep's own or compiled code. */
#pragma once

#include "binding/binding.h"

typedef enum {
    HS_LINE_EVENT_CALL,
    HS_LINE_EVENT_RESUME, /* A generator or coroutine continues. */
    HS_LINE_EVENT_LINE,
    HS_LINE_EVENT_LEAVE, /* A function returns, yields or raises. */
} hs_line_event;

/* `line` is 0 for a call or an exit, and may be negative if it is unknown. Returns 0, or 1 if it wants no
 * more events from `code`, or -1 with an exception for the script. */
typedef int hs_line_listener(hs_line_event event, PyCodeObject *code, int line);

/* Starts delivering events to `listener`. Returns false, with no exception set, if a debugger or a coverage
 * tool holds the hook. */
bool hs_line_events_start(hs_line_listener *listener);
/* Stops delivering events. It may be called from the listener, or without a start. */
void hs_line_events_stop(void);
