/* switching.h: measures a small gain inside one process, which switches between the two sides' code from step
 * to step (_trial/switch.py). That leaves out all that two processes differ by. */
#pragma once

#include "prove/pair.h"

/* Measures with the pair's patched run, and with fresh ones from `options` once that has ended. The estimate
 * is NaN if the change cannot be switched. */
hs_status hs_switching_measure(hs_runner *runner, hs_pair *pair, const hs_run_options *options,
                               hs_estimate *speedup, hs_error *err);
