/* tensors.h: computes the statistics of tensors. Python gives each tensor's address and shape, and keeps the
 * tensor alive. */
#pragma once

#include "binding/binding.h"

/* Adds measure(), merge() and instances() to the module. */
int hs_py_tensors_register(PyObject *module);
