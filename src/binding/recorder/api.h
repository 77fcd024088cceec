/* api.h: the functions through which Python starts and stops a recording, and reports the spans that no Hook
 * covers: marks, optimizer updates and compiled calls. _engine.pyi describes each. */
#pragma once

#include "binding/binding.h"

/* Adds those functions to the module. */
int hs_api_register(PyObject *module);
