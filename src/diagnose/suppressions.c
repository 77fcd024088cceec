/* suppressions.c: matches findings against ignored rules and ignore comments. */
#include "diagnose/suppressions.h"

bool hs_suppressions_add(hs_suppressions *suppressions, hs_suppression suppression) {
    for (size_t i = 0; i < suppressions->len; i++) {
        const hs_suppression *known = &suppressions->at[i];
        if (known->file == suppression.file && known->first == suppression.first &&
            known->rule == suppression.rule)
            return true;
    }
    return hs_vec_push(suppressions, suppression);
}

static bool covers(const hs_suppression *suppression, hs_location location) {
    return location.file == suppression->file && location.line >= suppression->first &&
           location.line <= suppression->last;
}

/* A comment applies to a finding on its lines. If it names the rule, a related line there is enough. */
static bool applies_to(const hs_suppression *suppression, const hs_finding *finding) {
    bool covered = covers(suppression, finding->at);
    for (size_t i = 0; suppression->rule && i < HS_COUNT(finding->related); i++)
        covered |= covers(suppression, finding->related[i]);
    return covered && (!suppression->rule || suppression->rule == finding->rule);
}

int64_t hs_suppressions_apply(hs_findings *findings, hs_rule_set ignored,
                              const hs_suppressions *suppressions) {
    size_t before = findings->len;
    for (size_t i = findings->len; i-- > 0;) {
        bool suppressed = (ignored >> hs_rule_index(findings->at[i].rule)) & 1;
        for (size_t j = 0; j < suppressions->len; j++)
            suppressed |= applies_to(&suppressions->at[j], &findings->at[i]);
        if (suppressed)
            hs_findings_drop(findings, i);
    }
    return (int64_t)(before - findings->len);
}
