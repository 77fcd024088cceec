/* frame_slots.h: reads the variables of a running function. Before Python 3.13, f_locals would do that by
 * updating the very dict that the script got from locals(). */
#pragma once

#include "binding/binding.h"

/* Adds frame_slots() to the module. */
int hs_frame_slots_register(PyObject *module);
