/* report.h: the answer of `hotstep report`. */
#pragma once

#include "diagnose/report.h"
#include "format/json_writer.h"
#include "format/options.h"
#include "format/terminal.h"

/* As JSON names them. */
extern const char *const hs_phase_keys[HS_PHASES];

void hs_report_json(const hs_report *report, hs_text *out);
/* These two hold only the findings: as SARIF 2.1.0, and as `file:line: message`. */
void hs_report_sarif(const hs_report *report, hs_text *out);
void hs_report_lines(const hs_report *report, hs_text *out);
/* Sorts `report->costs`. */
void hs_report_text(hs_report *report, const hs_terminal *t);

/* The parts of the text. */
hs_style hs_severity_style(hs_severity severity);
void hs_put_finding(const hs_terminal *t, const hs_finding *finding);
void hs_put_remark(const hs_terminal *t, const char *remark, int gutter);
void hs_put_notes(const hs_terminal *t, const char *const *notes, size_t len);
void hs_put_rank(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank);
void hs_put_ranks(const hs_terminal *t, const hs_report *report);

void hs_put_phases(const hs_terminal *t, const hs_series *steps);
/* One row for each rank: of its whole run, or of its latest steps. */
void hs_put_rank_table(const hs_terminal *t, const hs_report *report, bool latest);
void hs_put_ending(const hs_terminal *t, const hs_report *report);
void hs_put_whole_run(const hs_terminal *t, const hs_report *report);
/* A sentence, unless the job ended well. */
void hs_say_ending(hs_text *out, const hs_report *report);
/* "in backward, at train.py:12 in fit()" */
void hs_say_stall(hs_text *out, const hs_pulse *pulse);
void hs_put_training(const hs_terminal *t, const hs_report *report, const hs_rank_summary *rank);
/* The first and the latest loss and gradient norm. */
void hs_say_curves(hs_text *out, const hs_vitals *vitals);

/* The finding's message, detail and fix as one paragraph. */
void hs_say_finding(hs_text *out, const hs_finding *finding);

/* The parts of the JSON. The first two write members of an object that the caller has opened. */
void hs_write_place(hs_writer *w, hs_place place);
void hs_write_finding(hs_writer *w, const hs_finding *finding);
void hs_write_training(hs_writer *w, const hs_report *report, const hs_rank_summary *rank);
void hs_write_launch(hs_writer *w, const hs_launch *launch);

/* Phases add up to the mean step, so that is shown too where it is not near the median. */
static inline bool hs_mean_is_apart(const hs_series *steps) {
    return llabs(steps->mean_ns - steps->median_ns) * 10 > steps->median_ns;
}
