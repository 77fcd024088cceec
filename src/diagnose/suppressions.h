/* suppressions.h: the findings that the user does not want to hear, by an option or by a comment. */
#pragma once

#include "diagnose/finding.h"
#include "diagnose/registry.h"

/* A comment, and the lines that it holds for. `file` is of a pool, so equal names are one pointer. */
typedef struct {
    const char *file;
    uint32_t first, last;
    const hs_rule *rule; /* NULL for all. */
} hs_suppression;

typedef HS_VEC(hs_suppression) hs_suppressions;

/* Every rank brings the same ones; each is kept once. */
HS_MUST_USE bool hs_suppressions_add(hs_suppressions *suppressions, hs_suppression suppression);
/* Drops those of an ignored rule, and those with a silenced line among theirs. Returns how many. */
int64_t hs_suppressions_apply(hs_findings *findings, hs_rule_set ignored,
                              const hs_suppressions *suppressions);
