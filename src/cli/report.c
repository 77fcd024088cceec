/* report.c: `hotstep report`, which diagnoses a run folder or traces. */
#include "base/suggest.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "render/report_output.h"

#include <stdio.h>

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
    char **paths; /* Ended by NULL. */
    const char *output_path;
    hs_report_format format;
    hs_rule_set ignored;
    hs_severity fail_on; /* Without --fail-on it is HS_SEVERITIES, which no finding reaches. */
    bool help;
} report_options;

/* Accepts the levels from "warning" up. */
static hs_status parse_level(const char *text, hs_severity *level, hs_error *err) {
    size_t index;
    HS_TRY(hs_choose("level", text, hs_severity_names + HS_WARNING, HS_SEVERITIES - HS_WARNING, &index, err));
    *level = (hs_severity)(HS_WARNING + index);
    return HS_OK;
}

static hs_status parse_options(int argc, char **argv, report_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"format", required_argument, NULL, 'f'},  {"output", required_argument, NULL, 'o'},
        {"fail-on", required_argument, NULL, 'g'}, {"ignore", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":ho:", long_options, err)) != -1) {
        switch (option) {
        case 'f': HS_TRY(hs_choose_report_format(optarg, &opts->format, err)); break;
        case 'i': HS_TRY(hs_cli_parse_rules(optarg, &opts->ignored, err)); break;
        case 'o': opts->output_path = optarg; break;
        case 'g': HS_TRY(parse_level(optarg, &opts->fail_on, err)); break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (optind >= argc)
        return hs_fail(err, HS_ERR_USAGE, "report needs a PATH: a run folder, a trace or a folder of traces");
    opts->paths = argv + optind;
    return HS_OK;
}

static hs_status write_report(const report_options *opts, hs_loaded_job *job, hs_text *out, hs_error *err) {
    hs_input *input = &job->input;
    if (opts->format == HS_REPORT_HTML)
        HS_TRY(hs_cli_refuse_terminal(opts->output_path, "html", err));
    for (char **path = opts->paths; *path; path++)
        HS_TRY(hs_input_add(input, *path, err));
    HS_TRY(hs_cli_refuse_overwriting_input(input, opts->output_path, err));
    hs_progress_bar bar;
    hs_status status = hs_loaded_job_read(job, hs_progress_bar_start(&bar, input->total_bytes), err);
    hs_progress_bar_stop(&bar);
    HS_TRY(status);
    hs_terminal terminal = hs_cli_terminal(opts->output_path, out);
    HS_TRY(hs_report_output(job, opts->format, &terminal, err));
    return hs_cli_write(out, opts->output_path, err);
}

int hs_cli_report(int argc, char **argv, hs_install_paths install) {
    (void)install;
    report_options opts = {.fail_on = HS_SEVERITIES};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    hs_loaded_job job = {.report.ignored = opts.ignored};
    hs_text out = {0};
    hs_status status = write_report(&opts, &job, &out, &err);
    const hs_findings *findings = &job.report.findings;
    bool trips_gate = findings->len && hs_findings_severity(findings) >= opts.fail_on;
    hs_text_free(&out);
    hs_loaded_job_clear(&job);
    if (status != HS_OK)
        return hs_cli_fail(&err);
    return trips_gate ? HS_EXIT_GATE : HS_EXIT_OK;
}
