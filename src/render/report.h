/* report.h: the answer of `hotstep report`. */
#pragma once

#include "advise/report.h"
#include "render/format.h"
#include "render/terminal.h"

void hs_report_json(const hs_report *report, hs_text *out);
/* Sorts `report->costs`. */
void hs_report_text(hs_report *report, const hs_terminal *t);

/* The parts of the text. */
void hs_put_finding(const hs_terminal *t, const hs_finding *finding);
void hs_put_rank(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank);
void hs_put_ranks(const hs_terminal *t, const hs_report *report);

static inline void hs_report_render(hs_report *report, hs_format format, const hs_terminal *t) {
    if (format == HS_FORMAT_JSON)
        hs_report_json(report, t->out);
    else
        hs_report_text(report, t);
}
