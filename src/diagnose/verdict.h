/* verdict.h: the sentences with which a report opens: its main problem, or else what bounds the job's speed.
 */
#pragma once

#include "diagnose/rank_summary.h"

/* `findings` must be sorted. */
void hs_format_verdict(hs_text *out, const hs_findings *findings, const hs_rank_summary *ranks,
                       size_t rank_count);
