/* gc_timer.h: logs garbage collections as stall events. The callback is in C because torch.compile would
 * trace a Python callback that fired inside the code that it is compiling. */
#pragma once

#include "binding/binding.h"

/* Adds time_collection(), a callback for gc.callbacks, to the module. */
int hs_gc_timer_register(PyObject *module);
