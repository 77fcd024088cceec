/* queries.h: loads runs and traces, and queries and renders them. Results and tables cross into Python as
 * capsules, which hotstep/_profile.py wraps. Loading and building a table release the GIL. */
#pragma once

#include "binding/binding.h"

/* Borrows the results in a capsule from load(). Returns NULL with an exception set for any other object. */
struct hs_loaded_job *hs_py_queries_unwrap(PyObject *capsule);

/* Adds load(), top(), render() and their relatives to the module. */
int hs_py_queries_register(PyObject *module);
