/* switching.h: measures a small gain inside one process, which switches between the two sides' code from step
 * to step (_trial/switch.py). That leaves out all that two processes differ by. */
#pragma once

#include "prove/pair.h"

typedef struct {
    hs_estimate speedup; /* NaN if the change cannot be switched. */
    int64_t failed_step; /* At which a run failed, from the patch or from the switching; 0 if none did. */
} hs_switching_result;

/* Measures with the pair's patched run, and with fresh ones from `options` once that has ended. */
hs_status hs_switching_measure(hs_runner *runner, hs_pair *pair, const hs_run_options *options,
                               hs_switching_result *result, hs_error *err);
