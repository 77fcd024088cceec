/* top.c: `hotstep top`, which lists the costliest operators, kernels, modules, functions or lines. */
#include "render/top/top.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <stdio.h>

static const char usage[] =
    "Usage: hotstep top PATH [options]\n"
    "\n"
    "Lists what costs the most in a run folder, a trace, a folder of per-rank traces (added up),\n"
    "or standard input (-).\n"
    "\n"
    "  --by WHAT      op (the default), shape, kernel, module, function or line\n"
    "  --sort KEY     share (of the run; the default), total_share, calls, self_cpu_us,\n"
    "                 self_device_us, self_cpu_bytes, or any other numeric key of the JSON\n"
    "  --limit N      How many rows (25); 0 is all\n"
    "  --format FORM  text (the default), json or csv\n"
    "\n"
    "Examples:\n"
    "  hotstep top hotstep-runs/train-0001 --by line\n"
    "  hotstep top trace.json --sort self_cpu_bytes --limit 10\n";

typedef struct {
    const char *path, *by;
    const char *sort; /* NULL for the default. */
    int64_t limit;
    hs_format format;
    bool help;
} top_options;

static hs_status parse_options(int argc, char **argv, top_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"by", required_argument, NULL, 'b'},    {"sort", required_argument, NULL, 's'},
        {"limit", required_argument, NULL, 'n'}, {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},        {0},
    };
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":h", long_options, err)) != -1) {
        switch (option) {
        case 'b': opts->by = optarg; break;
        case 's': opts->sort = optarg; break;
        case 'n': HS_TRY(hs_cli_parse_count("--limit", optarg, 0, &opts->limit, err)); break;
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMATS, &opts->format, err)); break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (argc - optind != 1)
        return hs_fail(err, HS_ERR_USAGE, "top takes one PATH: a run folder, a trace or a folder of traces");
    opts->path = argv[optind];
    return HS_OK;
}

static hs_status write_table(const top_options *opts, hs_input *input, hs_top *top, hs_text *out,
                             hs_error *err) {
    HS_TRY(hs_top_start(top, opts->by, opts->sort, (size_t)opts->limit, err));
    HS_TRY(hs_input_add(input, opts->path, err));
    hs_progress_bar bar;
    hs_status status = hs_top_read(top, input, hs_progress_bar_start(&bar, input->total_bytes), err);
    hs_progress_bar_stop(&bar);
    HS_TRY(status);
    hs_terminal terminal = hs_cli_terminal(NULL, out);
    hs_top_render(top, opts->format, &terminal);
    HS_TRY(hs_cli_write(out, NULL, err));
    if (opts->format != HS_FORMAT_JSON) /* JSON holds the warnings itself. */
        for (hs_str id = 1; id < hs_strings_count(&top->warnings); id++)
            hs_cli_print_message("note: ", hs_string(&top->warnings, id));
    return HS_OK;
}

int hs_cli_top(int argc, char **argv, hs_install_paths install) {
    (void)install;
    top_options opts = {.by = "op", .limit = 25};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    hs_input input = {0};
    hs_top top = {0};
    hs_text out = {0};
    hs_status status = write_table(&opts, &input, &top, &out, &err);
    hs_text_free(&out);
    hs_top_free(&top);
    hs_input_free(&input);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
