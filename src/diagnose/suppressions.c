#include "diagnose/suppressions.h"

bool hs_silences_add(hs_silences *silences, hs_silence silence) {
    for (size_t i = 0; i < silences->len; i++) {
        const hs_silence *known = &silences->at[i];
        if (known->file == silence.file && known->first == silence.first && known->rule == silence.rule)
            return true;
    }
    return hs_vec_push(silences, silence);
}

static bool covers(const hs_silence *silence, hs_place place) {
    return place.file == silence->file && place.line >= silence->first && place.line <= silence->last;
}

/* A comment that names no rule holds only for findings that point at its own line. */
static bool silences_finding(const hs_silence *silence, const hs_finding *finding) {
    bool covered = covers(silence, finding->at);
    for (size_t i = 0; silence->rule && i < HS_COUNT(finding->related); i++)
        covered |= covers(silence, finding->related[i]);
    return covered && (!silence->rule || silence->rule == finding->rule);
}

int64_t hs_silence_findings(hs_findings *findings, hs_rule_set ignored, const hs_silences *silences) {
    size_t before = findings->len;
    for (size_t i = findings->len; i-- > 0;) {
        bool silent = ignored >> hs_rule_index(findings->at[i].rule) & 1;
        for (size_t j = 0; j < silences->len; j++)
            silent |= silences_finding(&silences->at[j], &findings->at[i]);
        if (silent)
            hs_findings_drop(findings, i);
    }
    return (int64_t)(before - findings->len);
}
