/* driver.h: runs the analysis passes in order. The passes know hs_analysis, but not the driver. */
#pragma once

#include "analyze/analysis.h"

/* Runs the stages up to and including `stage` that have not run yet. False if out of memory; the analysis can
 * then only be freed. */
HS_MUST_USE bool hs_analysis_run(hs_analysis *a, hs_stage stage);
