/* memory_leaks.h: what the rules on memory that piles up share. */
#pragma once

#include "diagnose/context.h"

/* The latest clue of the variable that kept growing the most, or NULL. */
const hs_clue *hs_leak_retainer(const hs_rule_context *c);
/* Whether the job ended for lack of memory. */
bool hs_leak_ended_in_oom(const hs_rule_context *c);
/* Appends how fast memory grows, and when it will run out; and fills in that evidence from `evidence` on. */
void hs_leak_describe(const hs_rule_context *c, hs_finding *finding, hs_evidence *evidence);
