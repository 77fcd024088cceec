/* memory_leaks.h: what the rules graph-retained, memory-growth and memory-pressure share. */
#pragma once

#include "diagnose/context.h"

/* Returns the observation of the variable whose tensors grew the most between heap walks. NULL if there is
 * none, or if that is under 1% of all the growth and the tensors are not scalars. */
const hs_observation *hs_leak_retainer(const hs_rule_context *c);
/* Whether the job ran out of memory: the OOM killer ended it, or an allocation failed. */
bool hs_leak_ended_in_oom(const hs_rule_context *c);
/* Appends to the finding's detail how fast memory grows and when it will run out, and writes up to three
 * entries at `evidence`. Memory must have grown. */
void hs_leak_describe(const hs_rule_context *c, hs_finding *finding, hs_evidence *evidence);
