/* proof.h: the answer of `hotstep prove`. */
#pragma once

#include "compare/proof.h"
#include "format/terminal.h"

extern const char *const hs_verdict_names[HS_VERDICTS];

void hs_proof_json(const hs_proof *proof, hs_text *out);
void hs_proof_text(const hs_proof *proof, const hs_terminal *t);
/* One line: "data-loading: faster, 1.62x (1.55 to 1.70)". */
void hs_put_verdict(const hs_terminal *t, const hs_trial *trial);
