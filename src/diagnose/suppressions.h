/* suppressions.h: drops the findings that the user has turned off, by an option or by an ignore comment. */
#pragma once

#include "diagnose/finding.h"
#include "diagnose/registry.h"

/* An ignore comment, and the lines that it applies to. */
typedef struct {
    const char *file; /* Interned in the same pool as the findings' files, and so compared by pointer. */
    uint32_t first, last;
    const hs_rule *rule; /* NULL for all rules. */
} hs_suppression;

typedef HS_VEC(hs_suppression) hs_suppressions;

/* Adds `suppression` unless the list has it; every rank brings the same comments. False if out of memory. */
HS_MUST_USE bool hs_suppressions_add(hs_suppressions *suppressions, hs_suppression suppression);
/* Drops the findings of ignored rules, and the findings that a comment applies to. Returns how many. */
int64_t hs_suppressions_apply(hs_findings *findings, hs_rule_set ignored,
                              const hs_suppressions *suppressions);
