/* rollouts.h: finds the forward passes in which a model acts in an environment. */
#pragma once

#include "analyze/steps/steps.h"

/* Adds HS_ROLE_ROLLOUT to `roles`, which has the ends of steps. False if out of memory. */
HS_MUST_USE bool hs_rollouts_mark(const hs_profile *profile, uint8_t *roles);
