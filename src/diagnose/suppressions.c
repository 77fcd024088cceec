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

static bool covers(const hs_suppression *suppression, hs_place place) {
    return place.file == suppression->file && place.line >= suppression->first &&
           place.line <= suppression->last;
}

/* A comment that names no rule holds only for findings that point at its own line. */
static bool silences_finding(const hs_suppression *suppression, const hs_finding *finding) {
    bool covered = covers(suppression, finding->at);
    for (size_t i = 0; suppression->rule && i < HS_COUNT(finding->related); i++)
        covered |= covers(suppression, finding->related[i]);
    return covered && (!suppression->rule || suppression->rule == finding->rule);
}

int64_t hs_suppressions_apply(hs_findings *findings, hs_rule_set ignored,
                              const hs_suppressions *suppressions) {
    size_t before = findings->len;
    for (size_t i = findings->len; i-- > 0;) {
        bool silent = ignored >> hs_rule_index(findings->at[i].rule) & 1;
        for (size_t j = 0; j < suppressions->len; j++)
            silent |= silences_finding(&suppressions->at[j], &findings->at[i]);
        if (silent)
            hs_findings_drop(findings, i);
    }
    return (int64_t)(before - findings->len);
}
