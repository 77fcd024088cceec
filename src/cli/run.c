/* run.c: `hotstep run`, which runs a job with the recorder enabled, and then prints its diagnosis. Once the
 * job has run, hotstep exits with the job's status, whatever happens to the diagnosis. */
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "launch/child.h"
#include "launch/environment.h"
#include "launch/job_log.h"
#include "launch/run_folder.h"
#include "render/report/report.h"
#include "render/report_output.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep run [options] SCRIPT.py [ARG...]\n"
    "       hotstep run [options] -m MODULE [ARG...]\n"
    "       hotstep run [options] -- COMMAND...\n"
    "\n"
    "Runs the job as it is, records it, and prints a diagnosis on standard error.\n"
    "The run folder gets the full report, as report.html. Exits with the job's status.\n"
    "\n"
    "  -o, --output DIR      The run folder (hotstep-runs/NAME-0001); it must be new or empty\n"
    "  --steps N             End the job cleanly after N steps\n"
    "  --include PACKAGE     Treat that installed package as your own code; may be repeated\n"
    "  --window START:COUNT  Profile operators and lines for COUNT steps, after the first START (2:3)\n"
    "  --no-window           Profile no operators; sample stacks and record steps only\n"
    "  --ignore RULE         Leave that rule's findings out of the diagnosis\n"
    "  --nvtx                Mark steps and phases for Nsight Systems\n"
    "\n"
    "While the job runs, `hotstep watch` shows it, and `kill -URG PID` takes another window.\n"
    "\n"
    "Examples:\n"
    "  hotstep run --steps 200 train.py --lr 0.01\n"
    "  hotstep run -- torchrun --nproc-per-node 2 train.py\n";

typedef struct {
    const char *folder; /* Of -o, or NULL. */
    hs_job_args job;
    hs_recorder_settings recorder;
    hs_text included; /* Owned. */
    hs_rule_set ignored;
    bool help;
} run_options;

typedef struct {
    hs_text folder, python, package;
    hs_argv argv;
    hs_job_log log;
    hs_child child;
    hs_job exit_info;
} run_state;

/* Returns how many digits `text` begins with; or 0 if there are so many that a sum could overflow. */
static size_t count_digits(const char *text) {
    enum { MAX_DIGITS = 17 };
    size_t digits = strspn(text, "0123456789");
    return digits <= MAX_DIGITS ? digits : 0;
}

/* Whether `text` is START:COUNT, with a COUNT above 0. */
static bool is_window(const char *text) {
    size_t start_digits = count_digits(text);
    if (!start_digits || text[start_digits] != ':')
        return false;
    const char *count = text + start_digits + 1;
    size_t count_len = count_digits(count);
    return count_len && !count[count_len] && strtoll(count, NULL, 10) > 0;
}

static hs_status parse_window(const char *text, const char **window, hs_error *err) {
    if (!is_window(text))
        return hs_fail(err, HS_ERR_USAGE, "--window takes START:COUNT in steps, such as 10:3, not '%s'",
                       text);
    *window = text;
    return HS_OK;
}

static hs_status parse_package(const char *name, run_options *opts, hs_error *err) {
    bool is_name = *name && !strchr(".-,", *name);
    for (const char *at = name; *at; at++)
        is_name &= isalnum((unsigned char)*at) || strchr("_.-,", *at) || *at & 0x80;
    if (!is_name || hs_ends_with(name, ".py"))
        return hs_fail(err, HS_ERR_USAGE,
                       "--include takes a package's name as it is imported, such as transformers, not '%s'",
                       name);
    hs_text_printf(&opts->included, "%s%s", opts->included.len ? "," : "", name);
    opts->recorder.included = opts->included.at;
    return opts->included.failed ? hs_fail_memory(err) : HS_OK;
}

static hs_status parse_options(int argc, char **argv, run_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, 's'},
        {"window", required_argument, NULL, 'w'},
        {"no-window", no_argument, NULL, 'n'},
        {"nvtx", no_argument, NULL, 'x'},
        {"ignore", required_argument, NULL, 'i'},
        {"include", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    /* Everything after the script, or after -m MODULE, belongs to the job. */
    while (!opts->job.module) {
        int option = hs_cli_next_option(argc, argv, "+:ho:m:", long_options, err);
        if (option == -1)
            break;
        if ((option == 'w' || option == 'n') && opts->recorder.window)
            return hs_fail(err, HS_ERR_USAGE, "give either --window or --no-window, once");
        switch (option) {
        case 'o': opts->folder = optarg; break;
        case 'm': opts->job.module = optarg; break;
        case 's': HS_TRY(hs_cli_parse_count("--steps", optarg, 1, &opts->recorder.steps, err)); break;
        case 'w': HS_TRY(parse_window(optarg, &opts->recorder.window, err)); break;
        case 'n': opts->recorder.window = HS_NO_WINDOW; break;
        case 'i': HS_TRY(hs_cli_parse_rules(optarg, &opts->ignored, err)); break;
        case 'p': HS_TRY(parse_package(optarg, opts, err)); break;
        case 'x': opts->recorder.nvtx = true; break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    return hs_cli_parse_job(argv, &opts->job, err);
}

static hs_status prepare_recording(const run_options *opts, hs_install_paths install, run_state *state,
                                   hs_error *err) {
    HS_TRY(hs_find_package(install, &state->package, err));
    HS_TRY(hs_run_folder_create(opts->folder, hs_job_name(&opts->job), "", &state->folder, err));
    HS_TRY(hs_job_log_open(&state->log, state->folder.at, err));
    return hs_environment_enable_recorder(state->package.at, state->folder.at, opts->recorder, err);
}

static hs_status run_recorded(run_state *state, hs_error *err) {
    HS_TRY(hs_child_start(&state->child, state->argv.at, err));
    hs_job_log_start_sampler(&state->log);
    HS_TRY(hs_child_wait(&state->child, &state->exit_info, err));
    hs_job_log_write_exit(&state->log, &state->exit_info);
    hs_job_log_write_peak_flops(&state->log);
    return HS_OK;
}

/* Prints `err`, the reason why there is no recording, and runs the job anyway. */
static hs_status run_unrecorded(run_state *state, hs_error *err) {
    hs_error_about(err, "the job runs unrecorded");
    hs_cli_print_message("hotstep: ", err->message);
    HS_TRY(hs_child_start(&state->child, state->argv.at, err));
    return hs_child_wait(&state->child, &state->exit_info, err);
}

static bool is_out_of_space(int os_error) {
    return os_error == ENOSPC || os_error == EDQUOT || os_error == EFBIG;
}

static hs_status run_job(const run_options *opts, hs_install_paths install, run_state *state, hs_error *err) {
    hs_find_python(install, &state->python);
    if (state->python.failed || !hs_job_build_argv(&opts->job, state->python.at, &state->argv))
        return hs_fail_memory(err);
    hs_child_block_signals(&state->child);
    hs_status status = prepare_recording(opts, install, state, err);
    if (status == HS_OK)
        status = run_recorded(state, err);
    else if (status == HS_ERR_IO && is_out_of_space(err->os_error))
        status = run_unrecorded(state, err); /* A full disk must not cost the user the training itself. */
    /* A job that could not be started leaves no run folder. rmdir removes only an empty folder. */
    hs_job_log_close(&state->log, status == HS_OK);
    if (state->log.is_open && status != HS_OK)
        rmdir(state->folder.at);
    /* A closed pipe or a file size limit must not kill this process, and so replace the job's exit status. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    hs_child_restore_signals(&state->child);
    return status;
}

static bool has_patchable_finding(const hs_findings *findings) {
    for (const hs_finding *finding = findings->at; finding != hs_vec_end(findings); finding++)
        if (finding->severity > HS_NOTE && (finding->fix_request.name || finding->fix_request.sample.file))
            return true;
    return false;
}

static void suggest_prove(const hs_terminal *terminal, const hs_job_args *job) {
    hs_text_add(terminal->out, "Check the fix: hotstep prove");
    if (job->module) {
        hs_text_add(terminal->out, " -m ");
        hs_put_shell_word(terminal, job->module);
    } else if (job->is_command) {
        hs_text_add(terminal->out, " --");
    }
    for (char **arg = job->argv; *arg; arg++) {
        hs_text_add(terminal->out, " ");
        hs_put_shell_word(terminal, *arg);
    }
    hs_text_add(terminal->out, "\n");
}

/* Leaves no partial file. */
static hs_status write_html(hs_loaded_job *job, const char *path, hs_error *err) {
    hs_text page = {0};
    hs_status status = hs_report_output(job, HS_REPORT_HTML, &(hs_terminal){.out = &page}, err);
    if (status == HS_OK) {
        status = hs_text_save(&page, path, err);
        if (status != HS_OK)
            unlink(path);
    }
    hs_text_free(&page);
    return status;
}

/* Saves report.html in the run folder, and prints its path or why it is missing. */
static void save_html_report(const hs_terminal *terminal, hs_loaded_job *job, const char *folder) {
    hs_text path = {0};
    hs_error err;
    hs_text_printf(&path, "%s%sreport.html", folder, hs_ends_with(folder, "/") ? "" : "/");
    hs_status status = path.failed ? hs_fail_memory(&err) : write_html(job, path.at, &err);
    if (status == HS_OK) {
        hs_text_add(terminal->out, "Full report: ");
        hs_put_shell_path(terminal, path.at);
        hs_text_add(terminal->out, "\n");
    } else {
        hs_error_about(&err, "the HTML report was not saved");
        const char *note = err.message;
        hs_put_notes(terminal, &note, 1);
    }
    hs_text_free(&path);
}

static hs_status print_diagnosis(const run_options *opts, const char *folder, hs_loaded_job *job,
                                 hs_text *out, hs_error *err) {
    HS_TRY(hs_input_add(&job->input, folder, err));
    HS_TRY(hs_loaded_job_read(job, (hs_progress){0}, err));
    const hs_report *report = &job->report;
    hs_terminal terminal = hs_terminal_at(STDERR_FILENO, out);
    hs_text_add(out, "\n");
    hs_report_text(&job->report, &terminal);
    hs_text_add(out, "\n");
    save_html_report(&terminal, job, folder);
    bool has_lines = report->ranks.len && report->ranks.at->hotspots.lines.len;
    hs_text_add(out, has_lines ? "Line by line: hotstep top --by line " : "The run is in ");
    hs_put_shell_path(&terminal, folder);
    hs_text_add(out, "\n");
    if (has_patchable_finding(&report->findings))
        suggest_prove(&terminal, &opts->job);
    return hs_cli_write_stderr(out, err);
}

/* A failure here is printed, and does not change the exit status. */
static void diagnose_run(const run_options *opts, const char *folder) {
    hs_loaded_job job = {.report.ignored = opts->ignored};
    hs_text out = {0};
    hs_error err;
    if (print_diagnosis(opts, folder, &job, &out, &err) != HS_OK)
        hs_cli_print_message("hotstep: ", err.message);
    hs_text_free(&out);
    hs_loaded_job_clear(&job);
}

/* A shell stops a loop or a script on Ctrl-C only if its child died of the signal. It shows 130 either way.
 */
static void die_of_interrupt(void) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    raise(SIGINT);
}

int hs_cli_run(int argc, char **argv, hs_install_paths install) {
    run_options opts = {0};
    hs_error err;
    hs_status status = parse_options(argc, argv, &opts, &err);
    run_state state = {0};
    if (status == HS_OK && opts.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = run_job(&opts, install, &state, &err);
    bool was_recorded = state.log.is_open;
    if (status == HS_OK && was_recorded)
        diagnose_run(&opts, state.folder.at);
    hs_text_free(&opts.included);
    hs_text_free(&state.folder);
    hs_text_free(&state.python);
    hs_text_free(&state.package);
    hs_vec_free(&state.argv);
    if (status == HS_OK && state.exit_info.signal == SIGINT)
        die_of_interrupt();
    return status == HS_OK ? (int)state.exit_info.exit_status : hs_cli_fail(&err);
}
