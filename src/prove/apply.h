/* apply.h: hands the patches over: into the user's source, or into files for later. */
#pragma once

#include "format/terminal.h"
#include "prove/patcher_client.h"

/* Writes the kept patches, and those of the `named` rules that did not fail; all, or none. */
hs_status hs_deliver_apply(const hs_patcher *patcher, hs_proof *proof, hs_rule_set named, hs_error *err);
/* Says what was applied, saves the other patches that are worth having, and says how to apply those. */
void hs_deliver_rest(const hs_patcher *patcher, const hs_proof *proof, const char *job_name,
                     const hs_terminal *t);
