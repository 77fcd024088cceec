#include "base/clock.h"
#include "cli/child.h"
#include "cli/launch.h"
#include "record/sampler.h"
#include "render/report.h"
#include "system/procfs.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep run [options] SCRIPT.py [ARG...]\n"
    "       hotstep run [options] -m MODULE [ARG...]\n"
    "       hotstep run [options] -- COMMAND...\n"
    "\n"
    "Runs the job as it is, records it, and prints a diagnosis on standard error.\n"
    "Exits with the job's status.\n"
    "\n"
    "  -o, --output DIR      The run folder (hotstep-runs/NAME-0001); it must be new or empty\n"
    "  --steps N             End the job cleanly after N steps\n"
    "  --window START:COUNT  Profile operators and lines for COUNT steps, after the first START (2:3)\n"
    "  --no-window           Record steps and phases only\n"
    "  --ignore RULE         Leave that rule's findings out of the diagnosis\n"
    "  --nvtx                Mark steps and phases for Nsight Systems\n"
    "\n"
    "While the job runs, `hotstep watch` shows it, and `kill -URG PID` takes another window.\n";

typedef struct {
    const char *output, *steps, *window;
    const char *module; /* Of -m. */
    char **words;       /* The script or command, if there is no module; then the arguments. */
    hs_rule_set ignored;
    bool is_command, nvtx, help;
} request;

typedef struct {
    hs_text folder, python, package, python_path, job_log, system_log;
    HS_VEC(char *) argv;
    hs_log log;
    bool recording;
    hs_child child;
    hs_job job;
} launch;

static hs_status check_window(const char *text, hs_error *err) {
    size_t start = strspn(text, "0123456789"),
           count = text[start] == ':' ? strspn(text + start + 1, "0123456789") : 0;
    if (start && start < 18 && count && count < 18 && !text[start + 1 + count] &&
        strtoll(text + start + 1, NULL, 10) > 0)
        return HS_OK;
    return hs_fail(err, HS_ERR_USAGE, "--window takes START:COUNT in steps, such as 10:3, not '%s'", text);
}

static hs_status parse(int argc, char **argv, request *r, hs_error *err) {
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"steps", required_argument, NULL, 's'},
        {"window", required_argument, NULL, 'w'}, {"no-window", no_argument, NULL, 'n'},
        {"nvtx", no_argument, NULL, 'x'},         {"ignore", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    int64_t steps;
    for (int option; !r->module && (option = hs_cli_option(argc, argv, "+:ho:m:", options, err)) != -1;) {
        if ((option == 'w' || option == 'n') && r->window)
            return hs_fail(err, HS_ERR_USAGE, "give either --window or --no-window, once");
        switch (option) {
        case 'o': r->output = optarg; break;
        case 'm': r->module = optarg; break;
        case 's': HS_TRY(hs_cli_count("--steps", r->steps = optarg, 1, &steps, err)); break;
        case 'w': HS_TRY(check_window(r->window = optarg, err)); break;
        case 'n': r->window = "0:0"; break;
        case 'i': HS_TRY(hs_cli_rules(optarg, &r->ignored, err)); break;
        case 'x': r->nvtx = true; break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    r->words = argv + optind;
    r->is_command = !r->module && strcmp(argv[optind - 1], "--") == 0;
    if (!r->module && !r->words[0])
        return hs_fail(err, HS_ERR_USAGE, "run needs a job: SCRIPT.py, -m MODULE or -- COMMAND");
    if (r->module || r->is_command || access(r->words[0], R_OK) == 0)
        return HS_OK;
    if (strchr(r->words[0], '.') || strchr(r->words[0], '/'))
        return hs_fail_os(err, r->words[0]);
    return hs_fail(err, HS_ERR_USAGE, "%s: no such script; for a command, write `hotstep run -- %s ...`",
                   r->words[0], r->words[0]);
}

static const char *job_name(const request *r) {
    for (char **word = r->words; r->is_command && *word; word++)
        if (hs_ends_with(*word, ".py"))
            return *word;
    return r->module ? r->module : r->words[0];
}

static bool build_argv(const request *r, hs_home home, launch *l) {
    hs_find_python(home, &l->python);
    bool ok = !l->python.failed && (r->is_command || hs_vec_push(&l->argv, l->python.at));
    ok = ok && (!r->module || (hs_vec_push(&l->argv, "-m") && hs_vec_push(&l->argv, (char *)r->module)));
    for (char **word = r->words; ok && *word; word++)
        ok = hs_vec_push(&l->argv, *word);
    return ok && hs_vec_push(&l->argv, NULL);
}

/* Every Python that the job starts finds our sitecustomize first, whatever the launcher. */
static hs_status set_environment(const request *r, launch *l, hs_error *err) {
    const char *path = getenv("PYTHONPATH");
    hs_text_printf(&l->python_path, "%s/_boot%s%s", l->package.at, path && *path ? ":" : "",
                   path ? path : "");
    char *folder = realpath(l->folder.at, NULL);
    bool ok = folder && !l->python_path.failed && setenv("PYTHONPATH", l->python_path.at, 1) == 0 &&
              setenv("HOTSTEP_NVTX", r->nvtx ? "1" : "", 1) == 0 && setenv("HOTSTEP_RUN", folder, 1) == 0 &&
              setenv("HOTSTEP_STEPS", r->steps ? r->steps : "", 1) == 0 &&
              setenv("HOTSTEP_WINDOW", r->window ? r->window : "", 1) == 0;
    free(folder);
    return ok ? HS_OK : hs_fail_os(err, "cannot set up the job's environment");
}

static hs_status prepare(const request *r, hs_home home, launch *l, hs_error *err) {
    HS_TRY(hs_find_package(home, &l->package, err));
    HS_TRY(hs_make_run_folder(r->output, job_name(r), &l->folder, err));
    hs_text_printf(&l->job_log, "%s/" HS_JOB_LOG, l->folder.at);
    hs_text_printf(&l->system_log, "%s/" HS_SYSTEM_LOG, l->folder.at);
    if (l->job_log.failed || l->system_log.failed)
        return hs_fail_memory(err);
    HS_TRY(hs_log_create(&l->log, l->job_log.at, err));
    l->recording = true;
    flock(l->log.fd, LOCK_EX); /* Readers take this for a sign of life. */
    hs_log_process(&l->log);
    return set_environment(r, l, err);
}

static hs_status record(launch *l, hs_error *err) {
    hs_sampler sampler;
    int64_t earlier_oom_kills = hs_cgroup_read("").oom_kills;
    HS_TRY(hs_child_start(&l->child, l->argv.at, err));
    hs_sampler_start(&sampler, l->system_log.at);
    hs_status status = hs_child_await(&l->child, &l->job, err);
    if (status == HS_OK) {
        hs_log_fact(&l->log, HS_FACT_OOM_KILLS, hs_growth(earlier_oom_kills, hs_cgroup_read("").oom_kills),
                    "");
        hs_log_fact(&l->log, HS_FACT_SIGNAL, l->job.signal, "");
        hs_log_fact(&l->log, HS_FACT_PEAK_RSS, l->job.peak_rss_bytes, "");
        hs_log_fact(&l->log, HS_FACT_ALIVE, hs_now_ns(), "");
        hs_log_fact(&l->log, HS_FACT_EXIT_STATUS, l->job.exit_status, "");
    }
    hs_sampler_stop(&sampler);
    return status;
}

/* The training matters more than its recording. */
static hs_status run_unrecorded(launch *l, hs_error *err) {
    hs_error_about(err, "the job runs unrecorded");
    hs_cli_fail(err);
    HS_TRY(hs_child_start(&l->child, l->argv.at, err));
    return hs_child_await(&l->child, &l->job, err);
}

static hs_status run(const request *r, hs_home home, launch *l, hs_error *err) {
    if (!build_argv(r, home, l))
        return hs_fail_memory(err);
    hs_child_hold_signals(&l->child);
    hs_status status = prepare(r, home, l, err);
    if (status == HS_OK)
        status = record(l, err);
    else if (status == HS_ERR_IO &&
             (err->os_error == ENOSPC || err->os_error == EDQUOT || err->os_error == EFBIG))
        status = run_unrecorded(l, err);
    if (l->recording)
        hs_log_close(&l->log);
    if (l->recording && status != HS_OK && unlink(l->job_log.at) == 0)
        rmdir(l->folder.at);
    signal(SIGPIPE, SIG_IGN); /* The job's status stands, even if nobody reads the summary. */
    signal(SIGXFSZ, SIG_IGN);
    hs_child_release_signals(&l->child);
    return status;
}

/* The path as a shell needs it, so that the command can be pasted. */
static void put_shell_word(const hs_terminal *t, const char *word) {
    hs_text quoted = {0};
    bool plain = true;
    for (const char *at = word; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("/._-+=@:,", *at);
        hs_text_append(&quoted, *at == '\'' ? hs_slice_of("'\\''") : (hs_slice){at, 1});
    }
    hs_text_printf(t->out, "%s%s", plain ? "" : "'", *word == '-' ? "./" : "");
    hs_put_safe(t, hs_text_string(&quoted), 0);
    hs_text_add(t->out, plain ? "" : "'");
    hs_text_free(&quoted);
}

static hs_status summarize(const char *folder, hs_rule_set ignored, hs_error *err) {
    hs_input input = {0};
    hs_report report = {.ignored = ignored};
    hs_text out = {0};
    hs_status status = hs_input_add(&input, folder, err);
    if (status == HS_OK)
        status = hs_report_make(&report, &input, (hs_progress){0}, NULL, err);
    if (status == HS_OK) {
        hs_terminal terminal = hs_terminal_at(STDERR_FILENO, &out);
        hs_text_add(&out, "\n");
        hs_report_text(&report, &terminal);
        hs_text_add(&out,
                    report.costs.rows.len ? "\nLine by line: hotstep top --by line " : "\nThe run is in ");
        put_shell_word(&terminal, folder);
        hs_text_add(&out, "\n");
        status = hs_cli_write(&out, NULL, STDERR_FILENO, err);
    }
    hs_text_free(&out);
    hs_report_free(&report);
    hs_input_free(&input);
    return status;
}

int hs_cli_run(int argc, char **argv, hs_home home) {
    request r = {0};
    launch l = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK && (status = run(&r, home, &l, &err)) == HS_OK && l.recording &&
             summarize(l.folder.at, r.ignored, &err) != HS_OK)
        hs_cli_fail(&err); /* The job's status still stands. */
    hs_text_free(&l.folder);
    hs_text_free(&l.python);
    hs_text_free(&l.package);
    hs_text_free(&l.python_path);
    hs_text_free(&l.job_log);
    hs_text_free(&l.system_log);
    hs_vec_free(&l.argv);
    return status == HS_OK ? (int)l.job.exit_status : hs_cli_fail(&err);
}
