/* resolver.h: settles which finding explains what. Rules run apart, and several may claim the same time. A
 * table says which cause explains which symptom; a symptom gives up that time, or is dropped. Findings that
 * the table does not relate have independent fixes, and both stay. The result depends on no order of rules.
 */
#pragma once

#include "diagnose/claim.h"

/* Drops the findings that others explain, and lowers the savings of those that they explain in part. False if
 * out of memory. */
HS_MUST_USE bool hs_resolve(const hs_rule_context *c, hs_findings *findings);
/* From 0 to 1: how much of a cell the findings claim. */
double hs_explained_part(const hs_rule_context *c, const hs_findings *findings, size_t cell);
/* Whether the table has a rule explain itself, by way of others. */
bool hs_resolver_has_cycle(void);
