#include "cli/cli.h"

#include "render/top.h"

#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep top PATH [options]\n"
    "\n"
    "Lists what costs the most in a run folder, a trace, a folder of per-rank traces (added up),\n"
    "or standard input (-).\n"
    "\n"
    "  --by WHAT      op (the default), shape, kernel, module, function or line\n"
    "  --sort KEY     calls, cpu_us, self_cpu_us, device_us, self_device_us, cpu_bytes, or any other\n"
    "                 numeric key of the JSON. The default is self time: the device's, if there is any.\n"
    "  --limit N      How many rows (25); 0 is all\n"
    "  --format FORM  text (the default), json or csv\n"
    "\n"
    "Examples:\n"
    "  hotstep top hotstep-runs/train-0001 --by line\n"
    "  hotstep top trace.json --sort self_cpu_bytes --limit 10\n";

typedef struct {
    const char *path, *by, *sort;
    int64_t limit;
    hs_format format;
    bool help;
} request;

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const struct option options[] = {
        {"by", required_argument, NULL, 'b'},    {"sort", required_argument, NULL, 's'},
        {"limit", required_argument, NULL, 'n'}, {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},        {0},
    };
    for (int option; (option = hs_cli_option(argc, argv, ":h", options, err)) != -1;) {
        switch (option) {
        case 'b': r->by = optarg; break;
        case 's': r->sort = optarg; break;
        case 'n': HS_TRY(hs_cli_count("--limit", optarg, 0, &r->limit, err)); break;
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMATS, &r->format, err)); break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    r->path = argv[optind];
    return argc - optind == 1 ? HS_OK
                              : hs_fail(err, HS_ERR_USAGE,
                                        "top takes one PATH: a run folder, a trace or a folder of traces");
}

static hs_status answer(const request *r, hs_input *input, hs_top *top, hs_text *out, hs_error *err) {
    HS_TRY(hs_top_start(top, r->by, r->sort, (size_t)r->limit, err));
    HS_TRY(hs_input_add(input, r->path, err));
    hs_progress_bar bar;
    hs_status status = hs_top_read(top, input, hs_progress_start(&bar, input->total_bytes), err);
    hs_progress_stop(&bar);
    HS_TRY(status);
    hs_terminal terminal = hs_terminal_at(STDOUT_FILENO, out);
    hs_top_render(top, r->format, &terminal);
    HS_TRY(hs_cli_write(out, NULL, STDOUT_FILENO, err));
    for (hs_str id = 1; r->format != HS_FORMAT_JSON && id < hs_strings_count(&top->warnings); id++)
        hs_cli_say("note: ", hs_string(&top->warnings, id));
    return HS_OK;
}

int hs_cli_top(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {.by = "op", .limit = 25};
    hs_input input = {0};
    hs_top top = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(&r, &input, &top, &out, &err);
    hs_text_free(&out);
    hs_top_free(&top);
    hs_input_free(&input);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
