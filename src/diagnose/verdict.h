/* verdict.h: the sentences with which a report opens: its main problem, or else what bounds the job's speed. */
#pragma once

#include "diagnose/report.h"

/* Appends what bounds one rank. */
void hs_format_bottleneck(hs_text *out, const hs_analysis *a);
/* Appends the verdict of a report whose findings are sorted, and whose ranks have their bottlenecks. */
void hs_format_verdict(hs_text *out, const hs_report *report);
