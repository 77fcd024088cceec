/* rule.c: completes a finding that a rule hands in. */
#include "diagnose/rule.h"

#include "analyze/attribution.h"

/* Relates the lines that the recorder linked to the finding's line, such as a constant's definition. */
static void relate_constants(const hs_rule_context *c, hs_finding *finding) {
    const hs_profile *p = c->profile;
    if (!finding->at.file)
        return;
    for (size_t i = 0; i < p->observations.len; i++) {
        const hs_observation *obs = &p->observations.at[i];
        if (obs->kind == HS_OBS_RELATED && obs->number == finding->at.line &&
            strcmp(hs_name(p, obs->text), finding->at.file) == 0)
            hs_finding_relate(finding, hs_locate_observation(c, obs), hs_name(p, obs->name));
    }
}

/* Gives the request a line to change if it has none, and the call stack of the training's model call. */
static void locate_fix_request(const hs_rule_context *c, hs_fix_request *request, hs_location default_line) {
    request->lines[0] = hs_location_or(request->lines[0], default_line);
    hs_scope_id scope = hs_context_model_call(c, INT64_MAX);
    for (size_t i = 0; i < HS_COUNT(request->loop); i++) {
        scope = hs_scope_nearest(c->profile, scope, HS_SCOPE_LINE);
        if (scope == HS_NONE)
            return;
        request->loop[i] = hs_location_of(c->profile, scope);
        scope = c->profile->scopes.at[scope].parent;
    }
}

bool hs_rule_add_finding(hs_rule_context *c, hs_finding *finding) {
    finding->rule = c->rule;
    if (finding->fix_request.name)
        locate_fix_request(c, &finding->fix_request, finding->at);
    if (finding->relate_constants)
        relate_constants(c, finding);
    return hs_findings_add(c->findings, finding);
}
