/* rule.h: the header that a rule for one rank includes. It brings in the context, the cost model, claims
 * and source locations, and declares how a rule hands in a finding. */
#pragma once

#include "base/units.h"
#include "diagnose/context.h"
#include "diagnose/cost_model.h"
#include "diagnose/locations.h"

/* Completes `finding` and adds it to the rank's findings: sets its rule to the running one, fills in the
 * lines of its fix request, and relates the constants behind its line if it asks for that.
 * Takes ownership of the finding's texts, also on failure. False if out of memory. */
HS_MUST_USE bool hs_rule_add_finding(hs_rule_context *c, hs_finding *finding);
