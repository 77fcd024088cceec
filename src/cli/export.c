#include "cli/cli.h"

#include "base/suggest.h"
#include "diagnose/report.h"
#include "export/chrome.h"
#include "export/folded.h"
#include "format/options.h"
#include "query/timeline.h"

#include <unistd.h>

static const char usage[] =
    "Usage: hotstep export PATH... --to FORMAT [options]\n"
    "\n"
    "Writes a run folder, a trace or a folder of per-rank traces in a form that another tool reads.\n"
    "\n"
    "  --to FORMAT        folded (stacks), svg (a flame graph), speedscope, pprof, or chrome (for Perfetto)\n"
    "  --value WHAT       The stacks' widths: cpu (time; the default), device (time) or memory (allocated)\n"
    "  --frames WHICH     all (the default), or ops: operators and their kernels only\n"
    "  -o, --output FILE  Write it there, and not to standard output\n"
    "\n"
    "Example: hotstep export hotstep-runs/train-0001 --to svg -o flame.svg\n";

typedef enum { FOLDED, SVG, PPROF, SPEEDSCOPE, CHROME, FORMATS } export_format;

typedef struct {
    const char *output;
    size_t format, weight, only_ops;
    bool help;
} request;

typedef struct {
    const request *r;
    hs_input input;
    hs_flame flame, operators;
    hs_chrome chrome;
    hs_interval when;
    hs_strings warnings;
    hs_text title, out;
    hs_error opening; /* Of the Chrome trace's file. */
} exporter;

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const char *const formats[FORMATS] = {"folded", "svg", "pprof", "speedscope", "chrome"},
                             *const values[] = {"cpu", "device", "memory"}, *const frames[] = {"all", "ops"};
    static const struct option options[] = {
        {"to", required_argument, NULL, 't'},     {"value", required_argument, NULL, 'v'},
        {"frames", required_argument, NULL, 'f'}, {"output", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    for (int option; (option = hs_cli_option(argc, argv, ":ho:", options, err)) != -1;) {
        switch (option) {
        case 't': HS_TRY(hs_choose("format", optarg, formats, FORMATS, &r->format, err)); break;
        case 'v': HS_TRY(hs_choose("value", optarg, values, HS_COUNT(values), &r->weight, err)); break;
        case 'f': HS_TRY(hs_choose("frames", optarg, frames, HS_COUNT(frames), &r->only_ops, err)); break;
        case 'o': r->output = optarg; break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (optind == argc || r->format == FORMATS)
        return hs_fail(err, HS_ERR_USAGE,
                       "export needs a PATH, and --to folded, svg, pprof, speedscope or chrome");
    return r->format == PPROF ? hs_cli_spare_terminal(r->output, "pprof", err) : HS_OK;
}

static bool warn(void *context, const char *text) {
    exporter *e = context;
    return hs_intern(&e->warnings, hs_slice_of(text)) != HS_NONE;
}

static bool add_rank(void *context, hs_analysis *a, const hs_source *source) {
    exporter *e = context;
    int64_t rank = e->input.sources.len > 1 ? hs_rank_of(a->profile, &e->input, source) : HS_UNKNOWN;
    if (!hs_each_warning(a->profile, warn, e))
        return false;
    if (e->r->format != CHROME) {
        e->when = e->when.end_ns ? e->when : hs_profile_extent(a);
        return hs_flame_add(&e->flame, a, rank);
    }
    /* Only now, so that an input that cannot be read leaves an earlier file as it is. */
    if (!e->chrome.file && !(e->chrome.file = e->r->output ? fopen(e->r->output, "we") : stdout))
        hs_error_set_os(&e->opening, e->r->output);
    return e->chrome.file && hs_chrome_add(&e->chrome, a, rank);
}

static hs_status finish_chrome(exporter *e, hs_status status, hs_error *err) {
    FILE *file = e->chrome.file;
    if (e->opening.code != HS_OK)
        *err = e->opening;
    if (!file)
        return status != HS_OK ? err->code : hs_fail(err, HS_ERR_USAGE, "nothing was recorded in this run");
    hs_chrome_finish(&e->chrome);
    bool written = !ferror(file);
    written &= (file == stdout ? fflush(file) : fclose(file)) == 0;
    return status != HS_OK || written
               ? status
               : hs_fail_os(err, e->r->output ? e->r->output : "cannot write the output");
}

static const char *why_empty(const exporter *e) {
    if (e->r->weight == HS_WEIGHT_DEVICE)
        return "there is no device time to export: the profile has no GPU kernels";
    if (e->input.is_run)
        return "there is nothing to export, since no window saw any: the run had --no-window, or was too "
               "short "
               "(try --window 0:1)";
    return e->r->weight == HS_WEIGHT_MEMORY
               ? "there are no allocations to export; give torch.profiler profile_memory=True"
               : "there is no CPU time to export: the trace holds no operators; try --value device";
}

static hs_status finish_stacks(exporter *e, const char *path, hs_error *err) {
    static const char *const titles[] = {"CPU time", "Device time", "Allocated memory"};
    const request *r = e->r;
    hs_weight weight = (hs_weight)r->weight;
    if (!hs_flame_finish(&e->flame) || (r->only_ops && !hs_flame_operators(&e->flame, &e->operators)))
        return hs_fail_memory(err);
    const hs_flame *f = r->only_ops ? &e->operators : &e->flame;
    if (f->nodes.at->total[weight] <= 0 && !(r->format == PPROF && f->samples.len))
        return hs_fail(err, HS_ERR_USAGE, "%s", why_empty(e));
    hs_text_printf(&e->title, "%s: ", titles[weight]);
    hs_text_append(&e->title, hs_last_name(path));
    switch (r->format) {
    case FOLDED: hs_flame_folded(f, weight, &e->out); break;
    case SVG: hs_flame_svg(f, weight, hs_text_string(&e->title), &e->out); break;
    case PPROF: hs_flame_pprof(f, weight, e->when, &e->out); break;
    default: hs_flame_speedscope(f, weight, hs_text_string(&e->title), &e->out);
    }
    return hs_cli_write(&e->out, r->output, STDOUT_FILENO, err);
}

static hs_status answer(exporter *e, char **paths, hs_error *err) {
    for (char **path = paths; *path; path++)
        HS_TRY(hs_input_add(&e->input, *path, err));
    HS_TRY(hs_cli_spare_input(&e->input, e->r->output, err));
    e->flame.by_origin = e->r->format == PPROF;
    hs_progress_bar bar;
    hs_rank_visitor visitor = {e, e->r->format == CHROME ? HS_STAGE_ALL : HS_STAGE_SCOPES, add_rank, warn,
                               hs_progress_start(&bar, e->input.total_bytes)};
    hs_status status = hs_each_rank(&e->input, &visitor, err);
    hs_progress_stop(&bar);
    HS_TRY(e->r->format == CHROME ? finish_chrome(e, status, err)
           : status == HS_OK      ? finish_stacks(e, *paths, err)
                                  : status);
    for (hs_str id = 1; id < hs_strings_count(&e->warnings); id++)
        hs_cli_say("note: ", hs_string(&e->warnings, id));
    return HS_OK;
}

int hs_cli_export(int argc, char **argv, hs_home home) {
    (void)home;
    request r = {.format = FORMATS};
    exporter e = {&r};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = answer(&e, argv + optind, &err);
    hs_input_free(&e.input);
    hs_flame_free(&e.flame);
    hs_flame_free(&e.operators);
    hs_strings_free(&e.warnings);
    hs_text_free(&e.title);
    hs_text_free(&e.out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
