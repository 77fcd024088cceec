/* graphs.h: CUDA graphs. Nothing runs while a graph is captured, so the spans of that time are kept and not
 * logged. Each replay is logged as a span, followed by copies of the kept spans that have almost no length.
 * So a replay counts towards steps exactly as the captured code would have. */
#pragma once

#include "binding/recorder/state.h"

/* Logs what was kept from the capture of `graph`, whose replay has just been logged. Returns 0 or -1. */
int hs_graphs_log_replayed(PyObject *graph);

/* Adds begin_capture() and its relatives to the module. */
int hs_graphs_register(PyObject *module);
