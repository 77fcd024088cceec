/* diff.c: `hotstep diff`, which compares two runs or traces. */
#include "render/diff/diff.h"
#include "base/suggest.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "render/html/page.h"

#include <math.h>
#include <stdio.h>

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
    char **paths; /* BEFORE and AFTER. */
    const char *output_path;
    size_t format;
    double max_slowdown; /* --fail-over as a share. NaN without that option, and no slowdown exceeds NaN. */
    bool help;
} diff_options;

/* Accepts "10" and "10%". */
static hs_status parse_percentage(const char *text, double *share, hs_error *err) {
    char *end;
    *share = strtod(text, &end) / 100;
    const char *rest = *end == '%' ? end + 1 : end;
    if (end == text || *rest || !isfinite(*share) || *share < 0)
        return hs_fail(err, HS_ERR_USAGE, "--fail-over takes a percentage from 0 up, such as 10, not '%s'",
                       text);
    return HS_OK;
}

static hs_status parse_options(int argc, char **argv, diff_options *opts, hs_error *err) {
    static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", [HTML] = "html"};
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'},
        {"fail-over", required_argument, NULL, 'g'},
        {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":ho:", long_options, err)) != -1) {
        switch (option) {
        case 'g': HS_TRY(parse_percentage(optarg, &opts->max_slowdown, err)); break;
        case 'f': HS_TRY(hs_choose("format", optarg, formats, HS_COUNT(formats), &opts->format, err)); break;
        case 'o': opts->output_path = optarg; break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (argc - optind != HS_SIDES)
        return hs_fail(err, HS_ERR_USAGE,
                       "diff takes BEFORE and AFTER: two run folders, traces or folders of traces");
    opts->paths = argv + optind;
    return HS_OK;
}

/* Opens both sides before it reads either, so that a wrong path fails at once. */
static hs_status compare(const diff_options *opts, hs_comparison *comparison, hs_error *err) {
    for (hs_side side = 0; side < HS_SIDES; side++) {
        HS_TRY(hs_diff_side_open(&comparison->sides[side], opts->paths[side], err));
        HS_TRY(hs_cli_refuse_overwriting_input(&comparison->sides[side].input, opts->output_path, err));
        comparison->sides[side].wants_flame = opts->format == HTML;
    }
    for (hs_side side = 0; side < HS_SIDES; side++) {
        hs_progress_bar bar;
        hs_progress progress = hs_progress_bar_start(&bar, comparison->sides[side].input.total_bytes);
        hs_status status = hs_diff_side_read(&comparison->sides[side], progress, err);
        hs_progress_bar_stop(&bar);
        HS_TRY(status);
    }
    return hs_comparison_finish(comparison, err);
}

static hs_status write_diff(const diff_options *opts, hs_comparison *comparison, hs_text *out,
                            hs_error *err) {
    if (opts->format == HTML)
        HS_TRY(hs_cli_refuse_terminal(opts->output_path, "html", err));
    HS_TRY(compare(opts, comparison, err));
    hs_terminal terminal = hs_cli_terminal(opts->output_path, out);
    if (opts->format == JSON)
        hs_comparison_json(comparison, opts->max_slowdown, out);
    else if (opts->format == HTML)
        hs_comparison_page(comparison, opts->max_slowdown, out);
    else
        hs_comparison_text(comparison, opts->max_slowdown, &terminal);
    return hs_cli_write(out, opts->output_path, err);
}

int hs_cli_diff(int argc, char **argv, hs_install_paths install) {
    (void)install;
    diff_options opts = {.max_slowdown = NAN};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    hs_comparison comparison = {0};
    hs_text out = {0};
    hs_status status = write_diff(&opts, &comparison, &out, &err);
    bool trips_gate = status == HS_OK && hs_comparison_slowdown(&comparison) > opts.max_slowdown;
    hs_text_free(&out);
    hs_comparison_free(&comparison);
    if (status != HS_OK)
        return hs_cli_fail(&err);
    return trips_gate ? HS_EXIT_GATE : HS_EXIT_OK;
}
