/* hook.h: the type Hook, which wraps one of torch's functions or methods and records its calls as spans or
 * stall events. _engine.pyi describes its arguments. It is written in C so that it leaves no frame in a
 * traceback, and does not shift the line that a warning points at. */
#pragma once

#include "binding/binding.h"

/* Adds the type to the module. */
int hs_hook_register(PyObject *module);
