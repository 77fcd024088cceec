/* failure.h: says why a run of the job failed, from its exit status and what it printed. */
#pragma once

#include "prove/runner.h"

/* Appends a clause such as "it crashed: KeyError: 'lr'", for a run that has ended with a nonzero status. */
void hs_format_failure(hs_text *out, const hs_runner *runner, const hs_job_run *run);
/* Returns the last line of `output` that names one of `arguments` as an option parser's error would, or an
 * empty slice. */
hs_slice hs_find_rejection(const char *output, hs_words arguments);
