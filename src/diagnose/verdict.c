#include "diagnose/verdict.h"

#include "base/units.h"

/* A job whose cores were taken for this share of the time has that said in its verdict. */
#define MIN_TAKEN_SHARE 0.2
/* A problem that saves less than this comes after what bounds the job. */
#define MIN_MAIN_SAVING 0.1

static const hs_finding *main_problem(const hs_findings *findings) {
    bool has_problem = findings->len && hs_findings_severity(findings) > HS_NOTE;
    return has_problem || (findings->len && findings->at->saving >= 0.25) ? findings->at : NULL;
}

static bool is_minor(const hs_finding *finding) {
    return finding->severity == HS_WARNING && finding->saving > 0 && finding->saving < MIN_MAIN_SAVING;
}

static void format_problem(hs_text *out, const hs_finding *finding) {
    hs_text_add(out, finding->severity == HS_ERROR  ? "The training goes wrong"
                     : is_minor(finding) ? " A smaller problem"
                     : finding->severity == HS_NOTE ? "The largest cost"
                                                    : "The main problem");
    if (finding->rank != HS_UNKNOWN && finding->rule->category != HS_CATEGORY_RANKS)
        hs_text_printf(out, " on rank %s", hs_number(finding->rank).text);
    hs_text_printf(out, ": %s", hs_text_string(&finding->message));
    if (finding->at.file)
        hs_text_printf(out, " (%s:%u)", finding->at.file, finding->at.line);
    hs_text_add(out, ".");
}

/* The rank that waits least for the others sets the pace. */
static const hs_rank_summary *slowest_rank(const hs_report *report) {
    const hs_rank_summary *slowest = report->ranks.at;
    for (const hs_rank_summary *rank = report->ranks.at; rank != hs_vec_end(&report->ranks); rank++)
        if (rank->wait.caused_ns > slowest->wait.caused_ns)
            slowest = rank;
    return slowest;
}

void hs_format_verdict(hs_text *out, const hs_report *report) {
    if (!report->ranks.len) {
        hs_text_add(out, "Nothing was measured; the notes say why.");
        return;
    }
    const hs_finding *problem = main_problem(&report->findings);
    const hs_rank_summary *rank = slowest_rank(report);
    bool names_bottleneck = !problem || is_minor(problem);
    if (names_bottleneck && report->ranks.len > 1)
        hs_text_printf(out, "Rank %s: ", hs_number(rank->rank).text);
    if (names_bottleneck)
        hs_text_add(out, rank->bottleneck);
    if (problem)
        format_problem(out, problem);
    double taken_share = hs_share(rank->totals.work_ns[HS_WORK_TAKEN], rank->totals.total_ns);
    if (taken_share >= MIN_TAKEN_SHARE)
        hs_text_printf(out, " The machine was busy: other processes took at least %s of the run.",
                       hs_percent(taken_share).text);
}
