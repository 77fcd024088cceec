/* diff.c: `hotstep diff`, which compares runs or traces from before and after a change. */
#include "render/diff/diff.h"
#include "base/suggest.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "render/html/page.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep diff BEFORE AFTER [options]\n"
    "       hotstep diff BEFORE... -- AFTER... [options]\n"
    "\n"
    "Compares run folders, traces or folders of per-rank traces: the step time, then the phases, lines,\n"
    "modules, operators and memory that explain the change, and the findings that came or went.\n"
    "One run a side gives a rough interval. For a sound one, record three or more a side, in turn.\n"
    "BEFORE and AFTER may each be a folder of runs, or a list with commas.\n"
    "\n"
    "  --before PATH...     The runs from before the change\n"
    "  --after PATH...      The runs from after it\n"
    "  --fail-over PERCENT  Exit with status 1 if AFTER is slower by more than that, and beyond the noise\n"
    "  --format FORM        text (the default), json, or html: a page with a differential flame graph\n"
    "  -o, --output FILE    Write the answer there\n"
    "\n"
    "Example: hotstep diff hotstep-runs/train-0001 hotstep-runs/train-0002 --fail-over 10\n";

enum { TEXT, JSON, HTML };

typedef struct {
    HS_VEC(const char *) paths[HS_SIDES];
    hs_side side;       /* That the next path belongs to. */
    bool names_sides;   /* There was a --before or an --after. */
    bool has_separator; /* There was a "--". */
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

static hs_status fail_forms(hs_error *err) {
    return hs_fail(
        err, HS_ERR_USAGE,
        "diff takes BEFORE and AFTER: two runs, traces or folders of them; for several runs a side, "
        "write `hotstep diff a1 a2 -- b1 b2` or `hotstep diff --before a1 a2 --after b1 b2`");
}

static hs_status add_path(diff_options *opts, const char *path, hs_error *err) {
    return hs_vec_push(&opts->paths[opts->side], path) ? HS_OK : hs_fail_memory(err);
}

static hs_status start_side(diff_options *opts, hs_side side, const char *path, hs_error *err) {
    opts->side = side;
    opts->names_sides = true;
    return add_path(opts, path, err);
}

/* Parses the option at `optind`, and moves past it. */
static hs_status parse_option(int argc, char **argv, diff_options *opts, hs_error *err) {
    static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", [HTML] = "html"};
    static const struct option long_options[] = {
        {"before", required_argument, NULL, 'b'},
        {"after", required_argument, NULL, 'a'},
        {"output", required_argument, NULL, 'o'},
        {"fail-over", required_argument, NULL, 'g'},
        {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    switch (hs_cli_next_option(argc, argv, "+:ho:", long_options, err)) {
    case 'b': return start_side(opts, HS_BEFORE, optarg, err);
    case 'a': return start_side(opts, HS_AFTER, optarg, err);
    case 'g': return parse_percentage(optarg, &opts->max_slowdown, err);
    case 'f': return hs_choose("format", optarg, formats, HS_COUNT(formats), &opts->format, err);
    case 'o': opts->output_path = optarg; return HS_OK;
    case 'h': opts->help = true; return HS_OK;
    default: return HS_ERR_USAGE;
    }
}

/* Options may follow "--" too. There, a word that starts with a dash is a path if that path exists. */
static bool is_path(const diff_options *opts, const char *word) {
    return word[0] != '-' || word[1] == '\0' || (opts->has_separator && access(word, F_OK) == 0);
}

/* A "--" that comes before any path only ends the options, as in other commands. */
static hs_status take_separator(diff_options *opts, hs_error *err) {
    if (opts->side == HS_AFTER)
        return fail_forms(err);
    opts->has_separator = true;
    if (opts->paths[HS_BEFORE].len)
        opts->side = HS_AFTER;
    return HS_OK;
}

static hs_status parse_arguments(int argc, char **argv, diff_options *opts, hs_error *err) {
    /* A call with no arguments lets getopt reset itself, and leaves `optind` at the first word. */
    getopt(1, argv, "+:"); /* NOLINT(bugprone-unused-return-value) */
    while (optind < argc && !opts->help) {
        if (strcmp(argv[optind], "--") == 0) {
            optind++;
            HS_TRY(take_separator(opts, err));
        } else if (is_path(opts, argv[optind])) {
            HS_TRY(add_path(opts, argv[optind++], err));
        } else {
            HS_TRY(parse_option(argc, argv, opts, err));
        }
    }
    if (opts->help || (opts->paths[HS_BEFORE].len && opts->paths[HS_AFTER].len))
        return HS_OK;
    if (opts->names_sides || opts->paths[HS_BEFORE].len != HS_SIDES)
        return fail_forms(err);
    /* Two bare paths: the second is AFTER. */
    opts->paths[HS_BEFORE].len = 1;
    opts->side = HS_AFTER;
    return add_path(opts, opts->paths[HS_BEFORE].at[1], err);
}

static hs_status list_runs(const diff_options *opts, hs_side side, hs_run_list *runs, hs_error *err) {
    for (size_t i = 0; i < opts->paths[side].len; i++)
        HS_TRY(hs_run_list_add(runs, opts->paths[side].at[i], err));
    for (size_t i = 0; i < runs->len; i++)
        HS_TRY(hs_cli_refuse_overwriting_input(&runs->at[i].input, opts->output_path, err));
    return HS_OK;
}

/* Lists both sides before it reads either, so that a wrong path fails at once. */
static hs_status compare(const diff_options *opts, hs_comparison *comparison, hs_error *err) {
    for (hs_side side = 0; side < HS_SIDES; side++)
        HS_TRY(list_runs(opts, side, &comparison->sides[side].runs, err));
    for (hs_diff_side *side = comparison->sides; side < comparison->sides + HS_SIDES; side++) {
        hs_progress_bar bar;
        side->wants_flame = opts->format == HTML;
        hs_status status =
            hs_diff_side_read(side, hs_progress_bar_start(&bar, hs_diff_side_bytes(side)), err);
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
    hs_comparison comparison = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse_arguments(argc, argv, &opts, &err);
    if (status == HS_OK && opts.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = write_diff(&opts, &comparison, &out, &err);
    bool trips_gate =
        status == HS_OK && !opts.help && hs_comparison_slowdown(&comparison) > opts.max_slowdown;
    for (hs_side side = 0; side < HS_SIDES; side++)
        hs_vec_free(&opts.paths[side]);
    hs_text_free(&out);
    hs_comparison_free(&comparison);
    if (status != HS_OK)
        return hs_cli_fail(&err);
    return trips_gate ? HS_EXIT_GATE : HS_EXIT_OK;
}
