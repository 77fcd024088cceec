/* proof.h: the output of `hotstep prove`. */
#pragma once

#include "compare/trials/proof.h"
#include "format/terminal.h"

/* The name of each verdict, in both the text and the JSON. */
extern const char *const hs_verdict_names[HS_VERDICTS];

/* Appends every trial and every finding without a patch, as JSON. */
void hs_proof_json(const hs_proof *proof, hs_text *out);
/* Prints each trial with its patch, then the findings without a patch, then a summary. */
void hs_proof_text(const hs_proof *proof, const hs_terminal *t);
/* Prints one line: "data-loading: faster, 1.62x (1.55 to 1.70)". */
void hs_put_verdict(const hs_terminal *t, const hs_trial *trial);
