#include "cli/cli.h"

#include "render/report.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep report PATH... [options]\n"
    "\n"
    "Diagnoses a run folder, a torch.profiler trace (.json or .json.gz), a folder of per-rank traces,\n"
    "or standard input (-). Several PATHs are taken as the ranks of one job.\n"
    "\n"
    "  --format FORM      text (the default), json, sarif, or lines: file:line: message, for an editor\n"
    "  --ignore RULE      Leave out that rule's findings; may be repeated, or a list with commas\n"
    "  -o, --output FILE  Write the report there\n"
    "  --fail-on LEVEL    Exit with status 1 on a finding of this level or worse: warning or error\n";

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

static hs_status refuse_to_overwrite(const hs_input *input, const char *output, hs_error *err) {
    struct stat target, source;
    for (size_t i = 0; output && i < input->sources.len; i++)
        if (stat(output, &target) == 0 && stat(input->sources.at[i].path, &source) == 0 &&
            source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return hs_fail(err, HS_ERR_USAGE, "%s is an input; the report would overwrite it", output);
    return HS_OK;
}

static hs_status answer(const request *r, char **paths, hs_input *input, hs_report *report, hs_text *out,
                        hs_error *err) {
    for (; *paths; paths++)
        HS_TRY(hs_input_add(input, *paths, err));
    HS_TRY(refuse_to_overwrite(input, r->output, err));
    hs_progress_bar bar;
    report->ignored = r->ignored;
    hs_status status = hs_report_make(report, input, hs_progress_start(&bar, input->total_bytes), NULL, err);
    hs_progress_stop(&bar);
    HS_TRY(status);
    hs_terminal terminal = r->output ? (hs_terminal){.out = out} : hs_terminal_at(STDOUT_FILENO, out);
    hs_report_render(report, r->format, &terminal);
    return hs_cli_write(out, r->output, STDOUT_FILENO, err);
}

int hs_cli_report(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {.fail_on = HS_SEVERITIES};
    hs_input input = {0};
    hs_report report = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(&r, argv + optind, &input, &report, &out, &err);
    bool tripped = report.findings.len && report.findings.at[0].severity >= r.fail_on;
    hs_text_free(&out);
    hs_report_free(&report);
    hs_input_free(&input);
    return status != HS_OK ? hs_cli_fail(&err) : tripped ? HS_EXIT_GATE : HS_EXIT_OK;
}
