/* records.h: the functions through which Python appends records to the log: metadata, source notes,
 * observations, and descriptions of modules, loaders, layers and optimizers. _engine.pyi describes each. They
 * do nothing unless a recording is under way. */
#pragma once

#include "binding/binding.h"

/* Adds those functions to the module. */
int hs_records_register(PyObject *module);
