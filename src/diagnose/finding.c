/* finding.c: lists of findings, and the source locations that findings point at. */
#include "diagnose/finding.h"

#include "analyze/attribution.h"
#include "base/units.h"
#include "diagnose/registry.h"

#include <math.h>

const char *const hs_severity_names[HS_SEVERITIES] = {"note", "warning", "error"};

const char *const hs_phase_phrases[HS_PHASES] = {
    "fetching data", "preparing the batch", "the forward pass",      "the loss",
    "backward",      "the optimizer",       "the work between steps"};

bool hs_findings_add(hs_findings *findings, hs_finding *finding) {
    assert(finding->rule);
    bool texts_failed = finding->message.failed || finding->detail.failed || finding->fix.failed;
    if (!texts_failed && hs_vec_push(findings, *finding))
        return true;
    hs_finding_free(finding);
    return false;
}

static double saved_ns(const hs_finding *finding) {
    return finding->saving * (double)finding->saving_base_ns;
}

static bool is_ranked_by_saving(const hs_finding *finding) {
    return finding->severity == HS_WARNING || (finding->severity == HS_NOTE && finding->saving >= 0.25);
}

/* `largest_note_ns` points to the most that a note saves, of those that are ranked with the warnings. */
static int by_importance(const void *left, const void *right, void *largest_note_ns) {
    const hs_finding *both[2] = {left, right};
    int tier[2];
    double ns[2];
    for (int i = 0; i < 2; i++) {
        tier[i] = both[i]->severity == HS_ERROR ? 2 : is_ranked_by_saving(both[i]);
        ns[i] = both[i]->severity == HS_WARNING && both[i]->saving <= 0 ? *(double *)largest_note_ns
                                                                        : saved_ns(both[i]);
    }
    if (tier[0] != tier[1])
        return tier[1] - tier[0];
    if (ns[0] != ns[1])
        return ns[0] > ns[1] ? -1 : 1;
    if (both[0]->severity != both[1]->severity)
        return both[0]->severity > both[1]->severity ? -1 : 1;
    return strcmp(both[0]->rule->name, both[1]->rule->name);
}

void hs_findings_sort(hs_findings *findings) {
    double largest_note_ns = 0;
    for (const hs_finding *f = findings->at; f != hs_vec_end(findings); f++)
        if (f->severity == HS_NOTE && is_ranked_by_saving(f))
            largest_note_ns = fmax(largest_note_ns, saved_ns(f));
    if (findings->len)
        qsort_r(findings->at, findings->len, sizeof *findings->at, by_importance, &largest_note_ns);
}

hs_severity hs_findings_severity(const hs_findings *findings) {
    hs_severity worst = HS_NOTE;
    for (const hs_finding *f = findings->at; f != hs_vec_end(findings); f++)
        if (f->severity > worst)
            worst = f->severity;
    return worst;
}

hs_finding *hs_findings_by(const hs_findings *findings, const hs_rule *rule) {
    for (size_t i = 0; i < findings->len; i++)
        if (findings->at[i].rule == rule)
            return &findings->at[i];
    return NULL;
}

void hs_findings_drop(hs_findings *findings, size_t index) {
    assert(index < findings->len);
    hs_finding_free(&findings->at[index]);
    findings->len--;
    memmove(&findings->at[index], &findings->at[index + 1], (findings->len - index) * sizeof *findings->at);
}

void hs_finding_free(hs_finding *finding) {
    hs_text_free(&finding->message);
    hs_text_free(&finding->detail);
    hs_text_free(&finding->fix);
}

void hs_findings_free(hs_findings *findings) {
    for (size_t i = 0; i < findings->len; i++)
        hs_finding_free(&findings->at[i]);
    hs_vec_free(findings);
}

void hs_finding_relate(hs_finding *finding, hs_location location, const char *role) {
    if (!location.file || hs_location_equal(location, finding->at))
        return;
    location.role = role;
    for (size_t i = 0; i < HS_COUNT(finding->related) && !hs_location_equal(location, finding->related[i]);
         i++) {
        if (!finding->related[i].file) {
            finding->related[i] = location;
            return;
        }
    }
}

void hs_finding_append_estimate(hs_finding *finding) {
    finding->saving = finding->saving > 0 ? fmin(finding->saving, 0.99) : 0;
    if (finding->saving >= 0.1)
        hs_text_printf(&finding->fix, ": up to %.1fx faster (estimate)", 1 / (1 - finding->saving));
    else if (finding->saving >= 0.01)
        hs_text_printf(&finding->fix, ": saves about %s (estimate)", hs_percent(finding->saving).text);
}

void hs_finding_set_job_cost(hs_finding *finding, const hs_cost_totals *totals, double share) {
    finding->saving_base_ns = totals->steady_ns;
    finding->cost_ns = hs_scale(totals->steady_ns, fmin(1, share));
    finding->cost_share = fmin(1, hs_share(finding->cost_ns, totals->total_ns));
    hs_finding_append_estimate(finding);
}

hs_location hs_location_at(const hs_profile *profile, hs_str file, uint32_t line) {
    const hs_source_note *source = hs_profile_source_note(profile, HS_SOURCE_TEXT, file, line);
    return (hs_location){hs_name(profile, file), hs_name(profile, source ? source->text : 0), "", line};
}

hs_location hs_location_of(const hs_profile *profile, hs_scope_id scope) {
    scope = hs_scope_nearest(profile, scope, HS_SCOPE_LINE);
    if (scope == HS_NONE || !profile->recorded)
        return (hs_location){0};
    return hs_location_at(profile, profile->scopes.at[scope].file, profile->scopes.at[scope].line);
}

bool hs_location_equal(hs_location a, hs_location b) {
    if (a.line != b.line)
        return false;
    return a.file && b.file ? strcmp(a.file, b.file) == 0 : a.file == b.file;
}

void hs_format_function(hs_text *out, const hs_profile *profile, hs_scope_id scope, const char *fallback) {
    scope = hs_scope_nearest(profile, scope, HS_SCOPE_LINE);
    const char *name =
        scope == HS_NONE || !profile->recorded ? "" : hs_name(profile, profile->scopes.at[scope].name);
    if (name[0] && name[0] != '<') /* Not <module>, <lambda> or the like. */
        hs_text_printf(out, "%s()", name);
    else
        hs_text_add(out, fallback);
}
