/* page.h: the HTML pages of `hotstep report` and `hotstep diff`. A page is one self-contained file: the
 * sources in web/, with its data embedded as JSON. */
#pragma once

#include "compare/runs/comparison.h"
#include "render/loaded_job.h"

/* Appends a report's page. In a job with several ranks, reads up to eight of them from disk again. */
hs_status hs_report_page(const hs_loaded_job *job, hs_text *out, hs_error *err);
/* Appends a comparison's page. Both sides must have been read with their flames. `gate` is as in diff.h. */
void hs_comparison_page(const hs_comparison *c, double gate, hs_text *out);
