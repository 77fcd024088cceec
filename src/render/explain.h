/* explain.h: the rules' own explanations, for `hotstep explain`, for SARIF and for docs/rules.md. */
#pragma once

#include "diagnose/registry.h"
#include "format/terminal.h"

void hs_rules_list(const hs_terminal *t);
void hs_rule_text(const hs_terminal *t, const hs_rule *rule);
void hs_rule_markdown(hs_text *out, const hs_rule *rule);
/* The whole page. */
void hs_rules_markdown(hs_text *out);
