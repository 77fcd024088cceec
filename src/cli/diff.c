#include "cli/cli.h"

#include "base/suggest.h"
#include "format/options.h"
#include "render/diff.h"
#include "render/html/page.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep diff BEFORE AFTER [options]\n"
    "\n"
    "Compares two run folders, traces or folders of per-rank traces: the step time, then the phases, lines,\n"
    "modules, operators and memory that explain the change, and the findings that came or went.\n"
    "\n"
    "  --fail-over PERCENT  Exit with status 1 if AFTER is slower by more than that, and beyond the noise\n"
    "  --format FORM        text (the default), json, or html: a page with a differential flame graph\n"
    "  -o, --output FILE    Write the answer there\n"
    "\n"
    "Example: hotstep diff hotstep-runs/train-0001 hotstep-runs/train-0002 --fail-over 10\n";

enum { TEXT, JSON, HTML };

typedef struct {
    char **paths;
    const char *output;
    size_t format;
    double gate;
    bool help;
} request;

static hs_status parse_gate(const char *word, double *gate, hs_error *err) {
    char *end;
    *gate = strtod(word, &end) / 100;
    if (end == word || end[*end == '%'] || !isfinite(*gate) || *gate < 0)
        return hs_fail(err, HS_ERR_USAGE, "--fail-over takes a percentage from 0 up, such as 10, not '%s'",
                       word);
    return HS_OK;
}

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const char *const formats[] = {"text", "json", "html"};
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"fail-over", required_argument, NULL, 'g'},
        {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = hs_cli_option(argc, argv, ":ho:", options, err)) != -1;) {
        switch (option) {
        case 'g': HS_TRY(parse_gate(optarg, &r->gate, err)); break;
        case 'f': HS_TRY(hs_choose("format", optarg, formats, HS_COUNT(formats), &r->format, err)); break;
        case 'o': r->output = optarg; break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    r->paths = argv + optind;
    return argc - optind == HS_SIDES
               ? HS_OK
               : hs_fail(err, HS_ERR_USAGE,
                         "diff takes BEFORE and AFTER: two run folders, traces or folders of traces");
}

static hs_status answer(const request *r, hs_comparison *c, hs_text *out, hs_error *err) {
    if (r->format == HTML)
        HS_TRY(hs_cli_spare_terminal(r->output, "html", err));
    for (hs_side side = 0; side < HS_SIDES; side++) {
        HS_TRY(hs_version_open(&c->sides[side], r->paths[side], err));
        HS_TRY(hs_cli_spare_input(&c->sides[side].input, r->output, err));
        c->sides[side].draws = r->format == HTML;
    }
    for (hs_version *v = c->sides; v < c->sides + HS_SIDES; v++) {
        hs_progress_bar bar;
        hs_status status = hs_version_read(v, hs_progress_start(&bar, v->input.total_bytes), err);
        hs_progress_stop(&bar);
        HS_TRY(status);
    }
    HS_TRY(hs_comparison_finish(c, err));
    hs_terminal terminal = r->output ? (hs_terminal){.out = out} : hs_terminal_at(STDOUT_FILENO, out);
    if (r->format == JSON)
        hs_comparison_json(c, r->gate, out);
    else if (r->format == HTML)
        hs_comparison_page(c, r->gate, out);
    else
        hs_comparison_text(c, r->gate, &terminal);
    return hs_cli_write(out, r->output, STDOUT_FILENO, err);
}

int hs_cli_diff(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {.gate = NAN};
    hs_comparison c = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(&r, &c, &out, &err);
    bool tripped = status == HS_OK && !r.help && hs_comparison_slowdown(&c) > r.gate;
    hs_text_free(&out);
    hs_comparison_free(&c);
    return status != HS_OK ? hs_cli_fail(&err) : tripped ? HS_EXIT_GATE : HS_EXIT_OK;
}
