/* toolkit.h: what the classes in hotstep/_toolkit need from the engine: readings of the system, formatting,
 * and advice on hyperparameters. */
#pragma once

#include "binding/binding.h"

/* Adds read_system(), advise_setup() and the formatting functions to the module. */
int hs_py_toolkit_register(PyObject *module);
