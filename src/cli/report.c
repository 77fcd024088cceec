#include "cli/cli.h"

#include "base/suggest.h"
#include "render/loaded_job.h"

#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep report PATH... [options]\n"
    "\n"
    "Diagnoses a run folder, a torch.profiler trace (.json or .json.gz), a folder of per-rank traces,\n"
    "or standard input (-). Several PATHs are taken as the ranks of one job.\n"
    "\n"
    "  --format FORM      text (the default), html, json, sarif, or lines: file:line: message, for an "
    "editor\n"
    "  --ignore RULE      Leave out that rule's findings; may be repeated, or a list with commas\n"
    "  -o, --output FILE  Write the report there\n"
    "  --fail-on LEVEL    Exit with status 1 on a finding of this level or worse: warning or error\n"
    "\n"
    "Examples:\n"
    "  hotstep report trace.json.gz --format html -o report.html\n"
    "  hotstep report hotstep-runs/train-0001 --format sarif --fail-on warning\n";

typedef struct {
    const char *output;
    hs_report_format format;
    hs_rule_set ignored;
    hs_severity fail_on;
    bool help;
} request;

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},  {"output", required_argument, NULL, 'o'},
        {"fail-on", required_argument, NULL, 'g'}, {"ignore", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    size_t level;
    for (int option; (option = hs_cli_option(argc, argv, ":ho:", options, err)) != -1;) {
        switch (option) {
        case 'f': HS_TRY(hs_choose_report_format(optarg, &r->format, err)); break;
        case 'i': HS_TRY(hs_cli_rules(optarg, &r->ignored, err)); break;
        case 'o': r->output = optarg; break;
        case 'g':
            HS_TRY(hs_choose("level", optarg, hs_severity_names + HS_WARNING, HS_SEVERITIES - HS_WARNING,
                             &level, err));
            r->fail_on = (hs_severity)(HS_WARNING + level);
            break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    return optind < argc ? HS_OK
                         : hs_fail(err, HS_ERR_USAGE,
                                   "report needs a PATH: a run folder, a trace or a folder of traces");
}

static hs_status answer(const request *r, char **paths, hs_results *results, hs_text *out, hs_error *err) {
    hs_input *input = &results->input;
    if (r->format == HS_REPORT_HTML)
        HS_TRY(hs_cli_spare_terminal(r->output, "html", err));
    for (; *paths; paths++)
        HS_TRY(hs_input_add(input, *paths, err));
    HS_TRY(hs_cli_spare_input(input, r->output, err));
    hs_progress_bar bar;
    hs_status status = hs_results_read(results, hs_progress_start(&bar, input->total_bytes), err);
    hs_progress_stop(&bar);
    HS_TRY(status);
    hs_terminal terminal = r->output ? (hs_terminal){.out = out} : hs_terminal_at(STDOUT_FILENO, out);
    HS_TRY(hs_results_render(results, r->format, &terminal, err));
    return hs_cli_write(out, r->output, STDOUT_FILENO, err);
}

int hs_cli_report(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {.fail_on = HS_SEVERITIES};
    hs_results results = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    results.report.ignored = r.ignored;
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(&r, argv + optind, &results, &out, &err);
    bool tripped = results.report.findings.len && results.report.findings.at[0].severity >= r.fail_on;
    hs_text_free(&out);
    hs_results_clear(&results);
    return status != HS_OK ? hs_cli_fail(&err) : tripped ? HS_EXIT_GATE : HS_EXIT_OK;
}
