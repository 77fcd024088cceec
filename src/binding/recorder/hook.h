/* hook.h: the type Hook, which records the calls of a function as spans or stall events, or reports them to
 * callbacks. _engine.pyi describes its arguments, and intercept.h how it receives the calls. */
#pragma once

#include "binding/binding.h"

/* Adds the type to the module. */
int hs_hook_register(PyObject *module);
