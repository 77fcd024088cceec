#include "cli/cli.h"

#include "launch/child.h"
#include "render/loaded_job.h"
#include "render/report/report.h"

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
    "  --window START:COUNT  Profile operators and lines for COUNT steps, after the first START (2:3)\n"
    "  --no-window           Record steps and phases only\n"
    "  --ignore RULE         Leave that rule's findings out of the diagnosis\n"
    "  --nvtx                Mark steps and phases for Nsight Systems\n"
    "\n"
    "While the job runs, `hotstep watch` shows it, and `kill -URG PID` takes another window.\n"
    "\n"
    "Examples:\n"
    "  hotstep run --steps 200 train.py --lr 0.01\n"
    "  hotstep run -- torchrun --nproc-per-node 2 train.py\n";

typedef struct {
    const char *output;
    hs_job_words job;
    hs_recording_plan plan;
    hs_rule_set ignored;
    bool help;
} request;

typedef struct {
    hs_text folder, python, package;
    hs_argv argv;
    hs_job_log log;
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
    for (int option; !r->job.module && (option = hs_cli_option(argc, argv, "+:ho:m:", options, err)) != -1;) {
        if ((option == 'w' || option == 'n') && r->plan.window)
            return hs_fail(err, HS_ERR_USAGE, "give either --window or --no-window, once");
        switch (option) {
        case 'o': r->output = optarg; break;
        case 'm': r->job.module = optarg; break;
        case 's': HS_TRY(hs_cli_count("--steps", optarg, 1, &r->plan.steps, err)); break;
        case 'w': HS_TRY(check_window(r->plan.window = optarg, err)); break;
        case 'n': r->plan.window = "0:0"; break;
        case 'i': HS_TRY(hs_cli_rules(optarg, &r->ignored, err)); break;
        case 'x': r->plan.nvtx = true; break;
        case 'h': r->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    return hs_cli_job(argv, &r->job, err);
}

static hs_status prepare(const request *r, hs_home home, launch *l, hs_error *err) {
    HS_TRY(hs_find_package(home, &l->package, err));
    HS_TRY(hs_make_run_folder(r->output, hs_job_name(&r->job), "", &l->folder, err));
    HS_TRY(hs_job_log_open(&l->log, l->folder.at, err));
    return hs_inject(l->package.at, l->folder.at, r->plan, err);
}

static hs_status record(launch *l, hs_error *err) {
    HS_TRY(hs_child_start(&l->child, l->argv.at, err));
    hs_job_log_sample(&l->log);
    HS_TRY(hs_child_await(&l->child, &l->job, err));
    hs_job_log_ending(&l->log, &l->job);
    return HS_OK;
}

/* The training matters more than its recording. */
static hs_status run_unrecorded(launch *l, hs_error *err) {
    hs_error_about(err, "the job runs unrecorded");
    hs_cli_fail(err);
    HS_TRY(hs_child_start(&l->child, l->argv.at, err));
    return hs_child_await(&l->child, &l->job, err);
}

static hs_status run(const request *r, hs_home home, launch *l, hs_error *err) {
    hs_find_python(home, &l->python);
    if (l->python.failed || !hs_job_argv(&r->job, l->python.at, &l->argv))
        return hs_fail_memory(err);
    hs_child_hold_signals(&l->child);
    hs_status status = prepare(r, home, l, err);
    if (status == HS_OK)
        status = record(l, err);
    else if (status == HS_ERR_IO &&
             (err->os_error == ENOSPC || err->os_error == EDQUOT || err->os_error == EFBIG))
        status = run_unrecorded(l, err);
    hs_job_log_close(&l->log, status == HS_OK);
    if (l->log.is_open && status != HS_OK)
        rmdir(l->folder.at);
    signal(SIGPIPE, SIG_IGN); /* The job's status stands, even if nobody reads the summary. */
    signal(SIGXFSZ, SIG_IGN);
    hs_child_release_signals(&l->child);
    return status;
}

static void suggest_proof(const hs_terminal *t, const hs_findings *findings, const hs_job_words *job) {
    bool has_patch = false;
    for (const hs_finding *f = findings->at; f != hs_vec_end(findings); f++)
        has_patch |= f->severity > HS_NOTE && (f->remedy.name || f->remedy.sample.file);
    if (!has_patch)
        return;
    hs_text_printf(t->out, "Check the fix: hotstep prove%s",
                   job->module       ? " -m "
                   : job->is_command ? " --"
                                     : "");
    if (job->module)
        hs_put_shell_word(t, job->module);
    for (char **word = job->words; *word; word++) {
        hs_text_add(t->out, " ");
        hs_put_shell_word(t, *word);
    }
    hs_text_add(t->out, "\n");
}

static void save_page(const hs_terminal *t, hs_results *results, const char *folder) {
    hs_text path = {0}, page = {0};
    hs_error err;
    hs_text_printf(&path, "%s%sreport.html", folder, hs_ends_with(folder, "/") ? "" : "/");
    hs_status status = path.failed ? hs_fail_memory(&err)
                                   : hs_results_render(results, HS_REPORT_HTML, &(hs_terminal){&page}, &err);
    if (status == HS_OK && (status = hs_text_save(&page, path.at, &err)) != HS_OK)
        unlink(path.at);
    if (status == HS_OK) {
        hs_text_add(t->out, "Full report: ");
        hs_put_shell_path(t, path.at);
        hs_text_add(t->out, "\n");
    } else {
        hs_error_about(&err, "the HTML report was not saved");
        hs_put_notes(t, &(const char *){err.message}, 1);
    }
    hs_text_free(&path);
    hs_text_free(&page);
}

static hs_status summarize(const char *folder, const request *r, hs_error *err) {
    hs_results results = {.report.ignored = r->ignored};
    hs_report *report = &results.report;
    hs_text out = {0};
    hs_status status = hs_input_add(&results.input, folder, err);
    if (status == HS_OK && (status = hs_results_read(&results, (hs_progress){0}, err)) == HS_OK) {
        hs_terminal terminal = hs_terminal_at(STDERR_FILENO, &out);
        hs_text_add(&out, "\n");
        hs_report_text(report, &terminal);
        hs_text_add(&out, "\n");
        save_page(&terminal, &results, folder);
        hs_text_add(&out, report->costs.rows.len ? "Line by line: hotstep top --by line " : "The run is in ");
        hs_put_shell_path(&terminal, folder);
        hs_text_add(&out, "\n");
        suggest_proof(&terminal, &report->findings, &r->job);
        status = hs_cli_write(&out, NULL, STDERR_FILENO, err);
    }
    hs_text_free(&out);
    hs_results_clear(&results);
    return status;
}

int hs_cli_run(int argc, char **argv, hs_home home) {
    request r = {0};
    launch l = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &r, &err);
    if (r.help)
        fputs(usage, stdout);
    else if (status == HS_OK && (status = run(&r, home, &l, &err)) == HS_OK && l.log.is_open &&
             summarize(l.folder.at, &r, &err) != HS_OK)
        hs_cli_fail(&err); /* The job's status still stands. */
    hs_text_free(&l.folder);
    hs_text_free(&l.python);
    hs_text_free(&l.package);
    hs_vec_free(&l.argv);
    return status == HS_OK ? (int)l.job.exit_status : hs_cli_fail(&err);
}
