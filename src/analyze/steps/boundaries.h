/* boundaries.h: decides which spans end a step, and which forward passes are evaluation or a rollout. */
#pragma once

#include "analyze/steps/steps.h"

/* Returns the HS_ROLE_* bits of each span, in an array that the caller frees; NULL if out of memory. Also
 * sets `used` in the forward spans that are flagged HS_SPAN_NO_PROBE. */
uint8_t *hs_boundaries_find_roles(hs_profile *profile);
