/* learn.h: the part of `hotstep learn` that `hotstep prove --learn` shares. */
#pragma once

#include "base/text.h"
#include "classifier/tokens.h"
#include "diagnose/registry.h"

/* Stores a run's `tokens` as an example in the project's .hotstep/ folder, refits the classifier's head, and
 * appends a line about that to `out`. The run has the faults in `present`, and lacks those in `absent`; other
 * rules stay unlabelled. If `absent` has every bit set, the run is labelled healthy. */
hs_status hs_cli_learn_example(const hs_tokens *tokens, hs_rule_set present, hs_rule_set absent, hs_text *out,
                               hs_error *err);
