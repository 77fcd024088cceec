/* assembly.h: groups a profile's spans into steps, and divides each step's time among the phases. */
#pragma once

#include "analyze/analysis.h"

/* Fills `a->steps`, statistics included. Needs HS_STAGE_SCOPES and the profile's spans. False if out of
 * memory. */
HS_MUST_USE bool hs_steps_assemble(hs_analysis *a);
