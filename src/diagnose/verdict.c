#include "diagnose/verdict.h"

#include "base/units.h"
#include "diagnose/registry.h"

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
                     : is_minor(finding)            ? " A smaller problem"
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
static const hs_rank_summary *slowest_rank(const hs_rank_summary *ranks, size_t rank_count) {
    const hs_rank_summary *slowest = ranks;
    for (const hs_rank_summary *rank = ranks; rank != ranks + rank_count; rank++)
        if (rank->wait.caused_ns > slowest->wait.caused_ns)
            slowest = rank;
    return slowest;
}

void hs_format_verdict(hs_text *out, const hs_findings *findings, const hs_rank_summary *ranks,
                       size_t rank_count) {
    if (!rank_count) {
        hs_text_add(out, "Nothing was measured; the notes say why.");
        return;
    }
    const hs_finding *problem = main_problem(findings);
    const hs_rank_summary *rank = slowest_rank(ranks, rank_count);
    bool names_bottleneck = !problem || is_minor(problem);
    if (names_bottleneck && rank_count > 1)
        hs_text_printf(out, "Rank %s: ", hs_number(rank->rank).text);
    if (names_bottleneck)
        hs_text_add(out, rank->bottleneck);
    if (problem)
        format_problem(out, problem);
    double taken_share = hs_share(rank->totals.work_ns[HS_WORK_TAKEN], rank->totals.total_ns);
    if (taken_share >= MIN_TAKEN_SHARE)
        hs_text_printf(out, " The machine was busy: other processes took about %s of the run.",
                       hs_percent(taken_share).text);
}
