/* page.h: the HTML report. It is the sources in web/, with the answer in them as JSON; the page only draws.
 */
#pragma once

#include "compare/comparison.h"
#include "render/loaded_job.h"

/* May read some ranks again. */
hs_status hs_report_page(const hs_results *results, hs_text *out, hs_error *err);
/* The comparison must have been read with `draws`. */
void hs_comparison_page(const hs_comparison *c, double gate, hs_text *out);
