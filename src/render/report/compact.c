/* Findings in the one-line form that compilers print, which editors can step through. */
#include "base/units.h"
#include "render/report/report.h"

void hs_format_finding(hs_text *out, const hs_finding *finding) {
    if (finding->rank != HS_UNKNOWN && finding->rule->category != HS_CATEGORY_RANKS)
        hs_text_printf(out, "on rank %s, ", hs_number(finding->rank).text);
    hs_text_printf(out, "%s: %s. Fix: %s", hs_text_string(&finding->message),
                   hs_text_string(&finding->detail), hs_text_string(&finding->fix));
}

void hs_report_lines(const hs_report *report, hs_text *out) {
    hs_terminal t = {.out = out};
    hs_text message = {0};
    for (size_t i = 0; i < report->findings.len; i++) {
        const hs_finding *finding = &report->findings.at[i];
        hs_put_safe(&t, finding->at.file ? finding->at.file : "hotstep", 0);
        if (finding->at.file)
            hs_text_printf(out, ":%u", finding->at.line);
        hs_text_printf(out, ": %s: ", hs_severity_names[finding->severity]);
        hs_text_clear(&message);
        hs_format_finding(&message, finding);
        out->failed |= message.failed;
        hs_put_safe(&t, hs_text_string(&message), 0);
        hs_text_printf(out, " [%s]\n", finding->rule->name);
    }
    hs_text_free(&message);
}
