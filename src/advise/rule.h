/* rule.h: a rule looks at one rank's analysis and adds its findings. It fires on measured cost, never on
 * configuration alone, and abstains when its signal is missing. docs/rules.md gives the thresholds. */
#pragma once

#include "advise/finding.h"
#include "analyze/analysis.h"

/* What the rules of one rank share. */
typedef struct {
    const hs_analysis *a;
    const hs_profile *profile;
    hs_cost *totals; /* For each scope, with those inside it. */
    /* For each scope: an earlier finding accounts for it. One cause gives one finding, so a later rule leaves
     * such time out. */
    bool *explained;
    /* The share of the run that is left once DataLoaders stop holding it up. Thresholds on the model's own
     * work go by this, so that slow data hides no other fault. */
    double unwaited;
    hs_findings *out;
} hs_case;

/* False for lack of memory. */
typedef bool hs_rule(hs_case *c);
hs_rule hs_rule_python_loop, hs_rule_data_loading, hs_rule_tiny_batch, hs_rule_missing_no_grad,
    hs_rule_nonfinite_gradient;

/* Runs every rule. The findings borrow from the profile. */
HS_MUST_USE bool hs_advise(const hs_analysis *a, hs_findings *out);

/* NULL if the loader is not known. */
const hs_loader *hs_case_loader(const hs_case *c, uint32_t number);
/* The scope within `chosen` whose line has the most time of its own, over all the ways that lead to it; or
 * HS_NONE. `function_ns` gets the time in that line's function. `ok` is cleared for lack of memory. */
hs_scope_id hs_case_hottest_line(const hs_case *c, const bool *chosen, int64_t *function_ns, bool *ok);
