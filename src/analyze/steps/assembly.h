/* assembly.h: groups spans into steps. */
#pragma once

#include "analyze/analysis.h"

HS_MUST_USE bool hs_steps_find(hs_analysis *a);
