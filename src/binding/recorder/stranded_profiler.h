/* stranded_profiler.h: only the thread that started torch's profiler can stop it, and only outside a backward
 * pass. A window that closes elsewhere strands it, and the session is asked to stop it until it has. */
#pragma once

#include "binding/binding.h"

/* If there is one, tries on this thread, and then has the main thread try. Returns 0 or -1. */
int hs_stranded_profiler_stop(void);

/* Adds strand_profiler() to the module. */
int hs_stranded_profiler_register(PyObject *module);
