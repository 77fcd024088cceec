/* classifier.h: what training/ needs from the engine: the tokens that the classifier would read from a run,
 * and the built-in network's output for them. */
#pragma once

#include "binding/binding.h"

/* Adds timeline() and infer() to the module. */
int hs_py_classifier_register(PyObject *module);
