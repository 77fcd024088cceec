/* explain.h: the explanations that the rules carry, for `hotstep explain`, for SARIF and
 * for docs/rules.md. */
#pragma once

#include "diagnose/registry.h"
#include "format/terminal.h"

/* Prints every rule's name and summary, by category. */
void hs_rules_list(const hs_terminal *t);
/* Prints one rule's full explanation, wrapped even if `t` is not a terminal. */
void hs_rule_text(const hs_terminal *t, const hs_rule *rule);
/* Appends one rule's explanation as a Markdown section. */
void hs_rule_markdown(hs_text *out, const hs_rule *rule);
/* Appends the whole of docs/rules.md. */
void hs_rules_markdown(hs_text *out);
