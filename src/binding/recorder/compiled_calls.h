/* compiled_calls.h: follows each thread into and out of torch.compile's code, and records a compiled call of
 * the training thread as one forward pass. No Python frame is involved, so the compiler has none to meet. */
#pragma once

#include "binding/binding.h"

/* This thread enters or leaves a compiled call, or the compiler's tracer. They nest. */
void hs_compiled_calls_enter(void);
void hs_compiled_calls_leave(void);
/* In a forked child: forgets the calls of the other threads, which no longer exist. */
void hs_compiled_calls_after_fork(void);

/* Adds enter_compiled() to the module. */
int hs_compiled_calls_register(PyObject *module);
