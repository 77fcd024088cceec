/* prove.c: `hotstep prove`. Parses the options, shows the progress of the search (prove/search.h) on standard
 * error, and then applies, prints and learns from its result. */
#include "base/clock.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/learn.h"
#include "cli/output.h"
#include "format/options.h"
#include "prove/apply.h"
#include "prove/search.h"
#include "render/proof/proof.h"

#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep prove [options] SCRIPT.py [ARG...]\n"
    "       hotstep prove [options] -m MODULE [ARG...]\n"
    "       hotstep prove [options] -- COMMAND...\n"
    "\n"
    "Diagnoses the job, writes a patch for each finding that has one, and runs the job without and with it\n"
    "in turn. Says whether each is faster, and whether the results stay the same.\n"
    "\n"
    "  --patch FILE       Try this unified diff. If changes are given, only they are tried.\n"
    "  --try \"ARGUMENTS\"  Try passing these to the job\n"
    "  --env NAME=VALUE   Try setting this variable. All three may be repeated.\n"
    "  --apply            Write the faster patches to the source files\n"
    "  --apply=RULE,...   Write those rules' patches too, whatever their verdicts, unless they failed\n"
    "  --learn            Teach the verdicts to the learned model, as `hotstep learn` would\n"
    "  --budget SECONDS   Stop by then (600)\n"
    "  --steps N          Run N steps each time, and not as many as the findings need\n"
    "  --ignore RULE      Try no patch for that rule; may be repeated, or a list with commas\n"
    "  --format FORM      text (the default) or json\n"
    "  -o, --output FILE  Write the answer there\n"
    "\n"
    "Examples: hotstep prove --budget 300 train.py --epochs 1\n"
    "          hotstep prove --patch faster.diff --try \"--workers 4\" train.py\n";

enum {
    DEFAULT_BUDGET_S = 600,
    MAX_BUDGET_S = 365 * 24 * 3600, /* Keeps the deadline in nanoseconds from overflowing. */
    MAX_OUTPUT_LINES = 20,          /* That are shown of a job that fails by itself. */
};

typedef struct {
    hs_given_kind kind;
    const char *text;
} given_option;

typedef struct {
    HS_VEC(given_option) given;
    const char *output_path;
    hs_format format;
    hs_job_args job;
    int64_t budget_s, steps;
    hs_rule_set ignored;
    hs_rule_set forced_rules; /* Those that --apply names. */
    bool apply, learn, help;
} prove_options;

/* The lines of progress on standard error. */
typedef struct {
    int64_t start_ns;
    const char *last_subject; /* Of the latest run that was shown; NULL after a verdict. */
} progress_log;

typedef struct {
    hs_text python, package, out;
    hs_argv argv;
    hs_strings strings; /* Owns the proof's texts. */
    hs_runner runner;
    hs_search search;
    hs_inference inference; /* The tokens of the first diagnosis, for --learn. */
    progress_log progress;
} prove_state;

/* getopt gives an optional value only after "=". The next argument counts as the value too, if it is a list
 * of rules; otherwise it begins the job. */
static hs_status parse_apply(int argc, char **argv, prove_options *opts, hs_error *err) {
    opts->apply = true;
    if (optarg)
        return hs_cli_parse_rules(optarg, &opts->forced_rules, err);
    hs_error ignored;
    if (optind < argc && hs_cli_parse_rules(argv[optind], &opts->forced_rules, &ignored) == HS_OK)
        optind++;
    return HS_OK;
}

static hs_status add_given(prove_options *opts, hs_given_kind kind, hs_error *err) {
    return hs_vec_push(&opts->given, (given_option){kind, optarg}) ? HS_OK : hs_fail_memory(err);
}

static hs_status parse_options(int argc, char **argv, prove_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'}, {"format", required_argument, NULL, 'f'},
        {"apply", optional_argument, NULL, 'a'},  {"budget", required_argument, NULL, 'b'},
        {"steps", required_argument, NULL, 's'},  {"ignore", required_argument, NULL, 'i'},
        {"patch", required_argument, NULL, 'p'},  {"try", required_argument, NULL, 't'},
        {"env", required_argument, NULL, 'e'},    {"learn", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    /* Everything after the script, or after -m MODULE, belongs to the job. */
    while (!opts->job.module) {
        int option = hs_cli_next_option(argc, argv, "+:ho:m:", long_options, err);
        if (option == -1)
            break;
        switch (option) {
        case 'o': opts->output_path = optarg; break;
        case 'm': opts->job.module = optarg; break;
        case 'l': opts->learn = true; break;
        case 'f': HS_TRY(hs_choose_format(optarg, HS_FORMAT_JSON + 1, &opts->format, err)); break;
        case 'b': HS_TRY(hs_cli_parse_count("--budget", optarg, 1, &opts->budget_s, err)); break;
        case 's': HS_TRY(hs_cli_parse_count("--steps", optarg, 2, &opts->steps, err)); break;
        case 'i': HS_TRY(hs_cli_parse_rules(optarg, &opts->ignored, err)); break;
        case 'p': HS_TRY(add_given(opts, HS_GIVEN_PATCH, err)); break;
        case 't': HS_TRY(add_given(opts, HS_GIVEN_ARGUMENTS, err)); break;
        case 'e': HS_TRY(add_given(opts, HS_GIVEN_ENVIRONMENT, err)); break;
        case 'a': HS_TRY(parse_apply(argc, argv, opts, err)); break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    opts->budget_s = hs_min(opts->budget_s, MAX_BUDGET_S);
    return hs_cli_parse_job(argv, &opts->job, err);
}

/* Checks that the output file can be written, before the search spends minutes. Leaves the file as it was. */
static hs_status check_output_path(const char *path, hs_error *err) {
    if (!path)
        return HS_OK;
    if (hs_ends_with(path, ".py"))
        return hs_fail(err, HS_ERR_USAGE, "-o names the file for the answer, and %s looks like source", path);
    bool is_new = access(path, F_OK) != 0;
    FILE *file = fopen(path, "ae");
    if (!file)
        return hs_fail_os(err, path);
    fclose(file);
    if (is_new)
        unlink(path);
    return HS_OK;
}

/* Starts `line` with the elapsed time. On a terminal, the line replaces the one that the cursor is on. */
static hs_terminal begin_progress_line(const progress_log *progress, hs_text *line) {
    hs_terminal terminal = hs_terminal_at(STDERR_FILENO, line);
    int64_t seconds = (hs_now_ns() - progress->start_ns) / HS_SECOND;
    if (terminal.width)
        hs_text_add(line, "\r\033[K");
    hs_text_printf(line, "%3d:%02d  ", (int)(seconds / 60), (int)(seconds % 60));
    return terminal;
}

static void print_and_free(hs_text *text) {
    fputs(hs_text_string(text), stderr);
    hs_text_free(text);
}

/* On a terminal, each run overwrites one status line. In a file, only a subject's first run is shown. */
static void show_run(void *context, const char *subject, const char *detail) {
    enum { MARGIN_COLUMNS = 12 }; /* The time, the separators and the cursor. */
    progress_log *progress = context;
    hs_text line = {0};
    hs_terminal terminal = begin_progress_line(progress, &line);
    hs_text_printf(&line, "%s: ", subject);
    if (terminal.width) {
        int detail_columns = (int)hs_max(1, terminal.width - (int)strlen(subject) - MARGIN_COLUMNS);
        hs_put_safe(&terminal, detail, detail_columns);
    } else if (subject != progress->last_subject) {
        hs_put_safe(&terminal, detail, 0);
        hs_text_add(&line, "\n");
    } else {
        hs_text_clear(&line);
    }
    progress->last_subject = subject;
    print_and_free(&line);
}

static void show_verdict(void *context, const hs_trial *trial) {
    progress_log *progress = context;
    hs_text line = {0};
    hs_terminal terminal = begin_progress_line(progress, &line);
    hs_put_verdict(&terminal, trial);
    progress->last_subject = NULL;
    print_and_free(&line);
}

static void show_introduction(const prove_options *opts, const hs_isolation *isolation) {
    hs_text wrapped = {0}, paragraph = {0};
    hs_text_printf(&paragraph, "hotstep will run %s several times, for up to %d s in all. ",
                   hs_job_name(&opts->job), (int)opts->budget_s);
    hs_isolation_describe(isolation, &paragraph);
    hs_text_add(&paragraph, opts->apply ? " The faster patches will be written to its source."
                                        : " Its source stays as it is.");
    hs_terminal terminal = hs_terminal_at(STDERR_FILENO, &wrapped);
    hs_put_paragraph(&terminal, &paragraph, HS_PLAIN);
    print_and_free(&wrapped);
}

/* Prints the last lines of the job's output. Overwrites their newlines in `output`. */
static void show_output_tail(hs_text *output) {
    assert(output->len);
    char *rest = output->at + output->len;
    for (int newlines = 0; rest > output->at; rest--) {
        if (rest[-1] != '\n')
            continue;
        if (newlines == MAX_OUTPUT_LINES)
            break;
        newlines++;
    }
    while (rest) {
        const char *line = strsep(&rest, "\n");
        if (rest || *line) /* Nothing follows a final newline. */
            hs_cli_print_message("  | ", line);
    }
}

static hs_status set_up_search(const prove_options *opts, hs_install_paths install, prove_state *state,
                               hs_error *err) {
    HS_TRY(hs_find_package(install, &state->package, err));
    hs_find_python(install, &state->python);
    if (state->python.failed || state->package.failed ||
        !hs_job_build_argv(&opts->job, state->python.at, &state->argv))
        return hs_fail_memory(err);
    state->runner.patcher = (hs_patcher){
        .python = state->python.at,
        .package = state->package.at,
        .job_argv = state->argv.at,
        .strings = &state->strings,
    };
    hs_search *search = &state->search;
    search->runner = &state->runner;
    search->listener =
        (hs_trial_listener){.on_run = show_run, .on_verdict = show_verdict, .context = &state->progress};
    search->ignored = opts->ignored;
    search->wanted = opts->forced_rules;
    search->budget_s = opts->budget_s;
    search->steps = opts->steps;
    if (opts->learn)
        search->diagnoses[0].inference = &state->inference;
    HS_TRY(hs_runner_open(&state->runner, err));
    for (const given_option *given = opts->given.at; given != hs_vec_end(&opts->given); given++) {
        hs_candidate change;
        HS_TRY(hs_patcher_add_given(&state->runner.patcher, given->kind, given->text, &change, err));
        if (!hs_vec_push(&search->given, change))
            return hs_fail_memory(err);
    }
    return HS_OK;
}

static hs_status run_search(hs_search *search, hs_error *err) {
    hs_status status = hs_search_run(search, err);
    fputs(isatty(STDERR_FILENO) ? "\r\033[K\n" : "\n", stderr);
    if (status == HS_ERR_USAGE && search->job_output.len)
        show_output_tail(&search->job_output);
    return status;
}

/* Applies the patches first, so that the answer can say which were applied. If applying fails, the answer is
 * still written, and the failure is returned afterwards. */
static hs_status apply_and_write_proof(const prove_options *opts, prove_state *state, hs_error *err) {
    hs_proof *proof = &state->search.proof;
    const hs_patcher *patcher = &state->runner.patcher;
    hs_terminal terminal = hs_cli_terminal(opts->output_path, &state->out);
    hs_error apply_err;
    hs_status apply_status = HS_OK;
    if (opts->apply && !state->runner.interrupt_signal)
        apply_status = hs_apply_patches(patcher, proof, opts->forced_rules, &apply_err);
    if (opts->format == HS_FORMAT_JSON) {
        hs_proof_json(proof, &state->out);
    } else {
        hs_proof_text(proof, &terminal);
        hs_apply_save_remaining(patcher, proof, hs_job_name(&opts->job), &terminal);
    }
    HS_TRY(hs_cli_write(&state->out, opts->output_path, err));
    if (apply_status != HS_OK)
        return hs_fail(err, HS_ERR_IO, "nothing was applied: %s", apply_err.message);
    return HS_OK;
}

/* Labels the first diagnosis for the classifier. A fault is present if a patch for it was faster, and absent
 * if its patches only made no change or were slower. Trials on top of other patches ran other code. */
static hs_status learn_from_verdicts(prove_state *state, hs_error *err) {
    hs_rule_set helped = 0, did_not_help = 0;
    const hs_proof *proof = &state->search.proof;
    for (const hs_trial *trial = proof->trials.at; trial != hs_vec_end(&proof->trials); trial++) {
        if (!trial->finding || trial->base)
            continue;
        hs_verdict verdict = trial->result.verdict;
        if (hs_trial_gains_speed(trial))
            helped |= trial->rules;
        else if (verdict == HS_NO_CHANGE || verdict == HS_SLOWER)
            did_not_help |= trial->rules;
    }
    const char *why_not = state->inference.abstention;
    if (!why_not && !helped && !did_not_help)
        why_not = "no verdict says whether a finding is right";
    if (why_not) {
        hs_cli_print_message("hotstep: nothing was learned: ", why_not);
        return HS_OK;
    }
    hs_text_clear(&state->out);
    HS_TRY(hs_cli_learn_example(&state->inference.tokens, helped, did_not_help & ~helped, &state->out, err));
    return hs_cli_write_stderr(&state->out, err);
}

static hs_status prove(const prove_options *opts, hs_install_paths install, prove_state *state,
                       hs_error *err) {
    HS_TRY(check_output_path(opts->output_path, err));
    HS_TRY(set_up_search(opts, install, state, err));
    show_introduction(opts, &state->runner.isolation);
    HS_TRY(run_search(&state->search, err));
    HS_TRY(apply_and_write_proof(opts, state, err));
    if (opts->learn && !state->runner.interrupt_signal)
        return learn_from_verdicts(state, err);
    return HS_OK;
}

int hs_cli_prove(int argc, char **argv, hs_install_paths install) {
    prove_options opts = {.budget_s = DEFAULT_BUDGET_S};
    hs_error err;
    prove_state state = {.inference = HS_INFERENCE_INIT, .progress.start_ns = hs_now_ns()};
    hs_status status = parse_options(argc, argv, &opts, &err);
    if (status == HS_OK && opts.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = prove(&opts, install, &state, &err);
    hs_vec_free(&opts.given);
    hs_inference_free(&state.inference);
    hs_search_free(&state.search);
    hs_runner_close(&state.runner);
    hs_strings_free(&state.strings);
    hs_text_free(&state.python);
    hs_text_free(&state.package);
    hs_text_free(&state.out);
    hs_vec_free(&state.argv);
    if (status != HS_OK)
        return hs_cli_fail(&err);
    return state.runner.interrupt_signal ? 128 + state.runner.interrupt_signal : HS_EXIT_OK;
}
