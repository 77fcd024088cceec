/* export.c: `hotstep export`, which converts a run or a trace for another tool. A Chrome trace is streamed to
 * its file rank by rank. Every other format is written from one flame graph of all the ranks. */
#include "base/suggest.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "diagnose/report.h"
#include "export/chrome.h"
#include "export/flame_formats.h"
#include "query/timeline.h"

static const char usage[] =
    "Usage: hotstep export PATH... --to FORMAT [options]\n"
    "\n"
    "Writes a run folder, a trace or a folder of per-rank traces in a form that another tool reads.\n"
    "\n"
    "  --to FORMAT        folded (stacks), svg (a flame graph), speedscope, pprof, or chrome (for Perfetto)\n"
    "  --value WHAT       The stacks' widths: run (time in the whole run; the default for a run folder), or "
    "of\n"
    "                     what was profiled: cpu (time; the default for a trace), device (time) or memory\n"
    "  --frames WHICH     all (the default), or ops: operators and their kernels only\n"
    "  -o, --output FILE  Write it there, and not to standard output\n"
    "\n"
    "Example: hotstep export hotstep-runs/train-0001 --to svg -o flame.svg\n";

enum { FOLDED, SVG, PPROF, SPEEDSCOPE, CHROME, FORMATS };
enum { ALL_FRAMES, OP_FRAMES };

typedef struct {
    char **paths; /* Ended by NULL. */
    const char *output_path;
    size_t format; /* FORMATS until --to is given. */
    size_t weight; /* An hs_weight; HS_WEIGHTS until --value is given. */
    size_t frames;
    bool help;
} export_options;

typedef struct {
    const export_options *opts;
    hs_input input;
    hs_strings warnings; /* Interned, so that a warning from several ranks is printed once. */

    hs_chrome chrome;
    hs_error open_error; /* Why the Chrome trace's file could not be opened. */

    hs_flame flame;
    hs_flame op_flame;  /* `flame` reduced to operators and kernels, for --frames ops. */
    hs_interval extent; /* The first rank's time range, which pprof stores. */
    hs_text title, out;
} exporter;

static hs_status parse_options(int argc, char **argv, export_options *opts, hs_error *err) {
    static const char *const formats[FORMATS] = {"folded", "svg", "pprof", "speedscope", "chrome"};
    static const char *const values[] = {"cpu", "device", "memory", "run"}; /* In the order of hs_weight. */
    static const char *const frames[] = {[ALL_FRAMES] = "all", [OP_FRAMES] = "ops"};
    static const struct option long_options[] = {
        {"to", required_argument, NULL, 't'},     {"value", required_argument, NULL, 'v'},
        {"frames", required_argument, NULL, 'f'}, {"output", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":ho:", long_options, err)) != -1) {
        switch (option) {
        case 't': HS_TRY(hs_choose("format", optarg, formats, FORMATS, &opts->format, err)); break;
        case 'v': HS_TRY(hs_choose("value", optarg, values, HS_COUNT(values), &opts->weight, err)); break;
        case 'f': HS_TRY(hs_choose("frames", optarg, frames, HS_COUNT(frames), &opts->frames, err)); break;
        case 'o': opts->output_path = optarg; break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (optind == argc || opts->format == FORMATS)
        return hs_fail(err, HS_ERR_USAGE,
                       "export needs a PATH, and --to folded, svg, pprof, speedscope or chrome");
    opts->paths = argv + optind;
    return opts->format == PPROF ? hs_cli_refuse_terminal(opts->output_path, "pprof", err) : HS_OK;
}

static bool add_warning(void *context, const char *text) {
    exporter *e = context;
    return hs_intern(&e->warnings, hs_slice_of(text)) != HS_NONE;
}

/* The file is opened only once a rank has been read, so that a bad input spares an earlier export. */
static bool add_chrome_rank(exporter *e, const hs_analysis *analysis, int64_t rank) {
    const char *path = e->opts->output_path;
    if (!e->chrome.file)
        e->chrome.file = path ? fopen(path, "we") : stdout;
    if (!e->chrome.file) {
        hs_error_set_os(&e->open_error, path);
        return false;
    }
    return hs_chrome_add(&e->chrome, analysis, rank);
}

static bool add_rank(void *context, hs_analysis *analysis, const hs_source *source) {
    exporter *e = context;
    int64_t rank = e->input.sources.len > 1 ? hs_rank_of(analysis->profile, &e->input, source) : HS_UNKNOWN;
    if (!hs_each_warning(analysis->profile, add_warning, e))
        return false;
    if (e->opts->format == CHROME)
        return add_chrome_rank(e, analysis, rank);
    if (!e->extent.end_ns)
        e->extent = hs_profile_extent(analysis);
    return hs_flame_add(&e->flame, analysis, rank);
}

/* Ends and closes the Chrome trace, also if reading failed. Returns the first error. */
static hs_status finish_chrome(exporter *e, hs_status read_status, hs_error *err) {
    FILE *file = e->chrome.file;
    const char *path = e->opts->output_path;
    /* The rank loader has taken the failure to open the file for a lack of memory. */
    if (e->open_error.code != HS_OK)
        *err = e->open_error;
    if (!file)
        return read_status != HS_OK ? err->code
                                    : hs_fail(err, HS_ERR_USAGE, "nothing was recorded in this run");
    hs_chrome_finish(&e->chrome);
    bool written = !ferror(file);
    bool flushed = (file == stdout ? fflush(file) : fclose(file)) == 0;
    HS_TRY(read_status);
    if (!written || !flushed)
        return hs_fail_os(err, path ? path : "cannot write the output");
    return HS_OK;
}

static const char *why_empty(const exporter *e) {
    if (e->opts->weight == HS_WEIGHT_DEVICE)
        return "there is no device time to export: the profile has no GPU kernels";
    if (e->opts->weight == HS_WEIGHT_RUN && !e->input.is_run)
        return "--value run needs a run folder; a trace has only cpu, device and memory";
    if (e->input.is_run)
        return "there is nothing to export, since no window saw any: the run had --no-window, or was too "
               "short (try --window 0:1)";
    if (e->opts->weight == HS_WEIGHT_MEMORY)
        return "there are no allocations to export; give torch.profiler profile_memory=True";
    return "there is no CPU time to export: the trace holds no operators; try --value device";
}

static hs_status write_flame(exporter *e, hs_error *err) {
    static const char *const titles[] = {"CPU time", "Device time", "Allocated memory", "The whole run"};
    const export_options *opts = e->opts;
    hs_weight weight = (hs_weight)opts->weight;
    if (weight == HS_WEIGHTS)
        weight = e->input.is_run && opts->frames == ALL_FRAMES ? HS_WEIGHT_RUN : HS_WEIGHT_CPU;
    if (!hs_flame_finish(&e->flame))
        return hs_fail_memory(err);
    const hs_flame *flame = &e->flame;
    if (opts->frames == OP_FRAMES) {
        if (!hs_flame_operators(&e->flame, &e->op_flame))
            return hs_fail_memory(err);
        flame = &e->op_flame;
    }
    /* A pprof file holds every weight, so it is worth writing if it has any sample. */
    bool has_data = flame->nodes.at[0].total[weight] > 0 || (opts->format == PPROF && flame->samples.len);
    if (!has_data)
        return hs_fail(err, HS_ERR_USAGE, "%s", why_empty(e));
    hs_text_printf(&e->title, "%s: ", titles[weight]);
    hs_text_append(&e->title, hs_basename(opts->paths[0]));
    switch (opts->format) {
    case FOLDED: hs_flame_folded(flame, weight, &e->out); break;
    case SVG: hs_flame_svg(flame, weight, hs_text_string(&e->title), &e->out); break;
    case PPROF: hs_flame_pprof(flame, weight, e->extent, &e->out); break;
    default:
        assert(opts->format == SPEEDSCOPE);
        hs_flame_speedscope(flame, weight, hs_text_string(&e->title), &e->out);
    }
    return hs_cli_write(&e->out, opts->output_path, err);
}

static hs_status read_ranks(exporter *e, hs_error *err) {
    e->flame.by_origin = e->opts->format == PPROF;
    hs_progress_bar bar;
    hs_rank_visitor visitor = {
        .context = e,
        .stage = e->opts->format == CHROME || e->input.is_run ? HS_STAGE_ALL : HS_STAGE_SCOPES,
        .visit = add_rank,
        .skip = add_warning,
        .progress = hs_progress_bar_start(&bar, e->input.total_bytes),
    };
    hs_status status = hs_each_rank(&e->input, &visitor, err);
    hs_progress_bar_stop(&bar);
    return status;
}

static hs_status write_export(exporter *e, hs_error *err) {
    for (char **path = e->opts->paths; *path; path++)
        HS_TRY(hs_input_add(&e->input, *path, err));
    HS_TRY(hs_cli_refuse_overwriting_input(&e->input, e->opts->output_path, err));
    hs_status status = read_ranks(e, err);
    if (e->opts->format == CHROME)
        status = finish_chrome(e, status, err);
    else if (status == HS_OK)
        status = write_flame(e, err);
    HS_TRY(status);
    for (hs_str id = 1; id < hs_strings_count(&e->warnings); id++)
        hs_cli_print_message("note: ", hs_string(&e->warnings, id));
    return HS_OK;
}

int hs_cli_export(int argc, char **argv, hs_install_paths install) {
    (void)install;
    export_options opts = {.format = FORMATS, .weight = HS_WEIGHTS};
    hs_error err;
    if (parse_options(argc, argv, &opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    exporter e = {.opts = &opts};
    hs_status status = write_export(&e, &err);
    hs_input_free(&e.input);
    hs_flame_free(&e.flame);
    hs_flame_free(&e.op_flame);
    hs_strings_free(&e.warnings);
    hs_text_free(&e.title);
    hs_text_free(&e.out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
