/* own_code.h: runs hotstep's own Python inside the script's thread, where the script cannot notice it.
 *
 * Between hs_own_code_enter and hs_own_code_leave, on that thread alone:
 *   - hooks record nothing;
 *   - debuggers, coverage and profilers get no events;
 *   - torch.compile compiles no frame;
 *   - no tensor subclass, torch function mode or dispatch mode sees a call;
 *   - the recursion limit is higher, so it does not matter how deep the script's stack is;
 *   - garbage is not collected, unless there are other threads, which could see that it is turned off;
 *   - the script's signal handlers wait. Each runs afterwards in the script's own code, so that its exception
 *     reaches the script, and never leaves hotstep's work half done. */
#pragma once

#include "binding/recorder/intercept.h"

/* What hs_own_code_leave has to undo. */
typedef struct {
    bool is_outermost, has_disabled_gc;
    PyObject *function_guard, *dispatch_guard; /* Context managers that were entered, or NULL. */
    PyObject *compiler;                        /* torch.compile's frame callback, or NULL. */
} hs_own_code;

/* The pair may nest. Enter with no exception set. An exception that is set on leaving stays set. */
hs_own_code hs_own_code_enter(void);
void hs_own_code_leave(hs_own_code *entered);
/* Calls `function` between the two. */
PyObject *hs_own_code_call(PyObject *function, PyObject *const *args, size_t count);

/* The interceptor of a function that the script has made a signal handler. */
PyObject *hs_own_code_delay_handler(hs_call *call);
/* In a forked child: drops the handlers that wait, since their signals were the parent's. */
void hs_own_code_drop_handlers(void);

/* Adds call_as_own() and the functions that hand over torch's switches to the module. */
int hs_own_code_register(PyObject *module);
