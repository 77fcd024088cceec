/* constants.h: gives Python the constants of the log's format, named as in C but without the prefix HS_. */
#pragma once

#include "binding/binding.h"

/* Adds the constants to the module. */
int hs_constants_register(PyObject *module);
