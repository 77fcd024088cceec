/* Picks the renderer for each report format. */
#include "render/report_output.h"

#include "render/html/page.h"
#include "render/report/report.h"

hs_status hs_report_output(hs_loaded_job *job, hs_report_format format, const hs_terminal *t, hs_error *err) {
    switch (format) {
    case HS_REPORT_HTML: return hs_report_page(job, t->out, err);
    case HS_REPORT_JSON: hs_report_json(&job->report, t->out); break;
    case HS_REPORT_SARIF: hs_report_sarif(&job->report, t->out); break;
    case HS_REPORT_LINES: hs_report_lines(&job->report, t->out); break;
    default: hs_report_text(&job->report, t);
    }
    return t->out->failed ? hs_fail_memory(err) : HS_OK;
}
