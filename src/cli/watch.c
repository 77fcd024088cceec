/* watch.c: `hotstep watch`, a live dashboard of the machine and of one running job. Each frame takes a
 * snapshot of the machine, and reads the job's run folder again from its start. */
#include "base/clock.h"
#include "cli/args.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/screen.h"
#include "render/dashboard/dashboard.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotstep watch [DIR] [--once]\n"
    "\n"
    "Shows the CPUs, memory, GPUs and processes, and the job that is recording to the run folder DIR.\n"
    "Without DIR, it follows the newest `hotstep run` on this machine.\n"
    "Keys: q quits, and w asks the job for another window.\n"
    "\n"
    "  --once  Print one frame and exit, as when the output is no terminal\n"
    "\n"
    "Example: hotstep watch hotstep-runs/train-0001\n";

#define FRAME_INTERVAL_NS HS_SECOND
#define FIRST_FRAME_DELAY_NS (200 * HS_MS) /* CPU use is the difference between two snapshots. */
#define WINDOW_NOTICE_NS (3 * HS_SECOND)   /* How long the footer confirms a request for a window. */
enum {
    INTERVAL_PER_READ_COST = 10, /* Reading the run folder may take a tenth of the time. */
    PRINTED_FRAME_ROWS = 50,
};

typedef struct {
    const char *folder; /* DIR, or NULL to follow the newest run. */
    bool once, help;
} watch_options;

typedef struct {
    watch_options opts;
    hs_snapshot snapshot;
    char found_folder[PATH_MAX]; /* Without DIR: the absolute path of the followed run, or empty. */
    hs_input input;
    hs_report report;
    hs_error read_error;  /* Why the run folder could not be read. */
    int64_t next_read_ns; /* The run folder is not read again before then. */
    hs_dashboard dashboard;
} watcher;

static hs_status parse_options(int argc, char **argv, watch_options *opts, hs_error *err) {
    static const struct option long_options[] = {
        {"once", no_argument, NULL, '1'}, {"help", no_argument, NULL, 'h'}, {0}};
    int option;
    while ((option = hs_cli_next_option(argc, argv, ":h", long_options, err)) != -1) {
        switch (option) {
        case '1': opts->once = true; break;
        case 'h': opts->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    if (argc - optind > 1)
        return hs_fail(err, HS_ERR_USAGE, "watch takes one run folder");
    opts->folder = argv[optind];
    return HS_OK;
}

/* If `process` is a `hotstep run`, writes its run folder and returns true. Such a process has its job log
 * open on one of its first descriptors. */
static bool find_run_folder(const hs_process *process, char folder[PATH_MAX]) {
    enum { MAX_FDS = 32 };
    if (strcmp(process->name, "hotstep") != 0 && !hs_starts_with(process->name, "python"))
        return false;
    for (int fd = 0; fd < MAX_FDS; fd++) {
        char link[64], path[PATH_MAX] = "";
        snprintf(link, sizeof link, "/proc/%d/fd/%d", process->pid, fd);
        if (readlink(link, path, sizeof path - 1) > 0 && hs_ends_with(path, "/" HS_JOB_LOG)) {
            snprintf(folder, PATH_MAX, "%.*s", (int)(strlen(path) - strlen("/" HS_JOB_LOG)), path);
            return true;
        }
    }
    return false;
}

/* Leaves `found_folder` as it is if no run is going on, so a job that has ended stays on the screen. */
static void find_newest_run(watcher *w) {
    int64_t newest_ns = INT64_MIN;
    for (size_t i = 0; i < w->snapshot.processes.len; i++) {
        const hs_process *process = &w->snapshot.processes.at[i];
        if (process->started_ns > newest_ns && find_run_folder(process, w->found_folder))
            newest_ns = process->started_ns;
    }
}

/* Returns the part of `path` below the working directory, or all of it if it is elsewhere. */
static const char *relative_to_cwd(const char *path) {
    char cwd[PATH_MAX];
    bool is_below = getcwd(cwd, sizeof cwd) && hs_starts_with(path, cwd) && path[strlen(cwd)] == '/';
    return is_below ? path + strlen(cwd) + 1 : path;
}

/* Returns the run folder to show, or NULL. A job that is being followed is kept for as long as it runs. */
static const char *choose_folder(watcher *w) {
    if (w->opts.folder)
        return w->opts.folder;
    if (!w->dashboard.job_pid)
        find_newest_run(w);
    return w->found_folder[0] ? relative_to_cwd(w->found_folder) : NULL;
}

/* Returns the pid of the job's `hotstep run` if that is running here, else 0. The pid in the log is not
 * enough: the folder may come from another machine or container, and the pid belong to an unrelated process
 * here. */
static int find_launcher_pid(const watcher *w) {
    if (!w->input.launcher_logs.len)
        return 0;
    const hs_launcher_log *launcher = &w->input.launcher_logs.at[0];
    if (!launcher->job.running)
        return 0;
    const hs_process *process = hs_processes_find(&w->snapshot.processes, (int)launcher->logs->pid);
    char folder[PATH_MAX];
    return process && find_run_folder(process, folder) ? process->pid : 0;
}

static void free_job(watcher *w) {
    hs_report_free(&w->report);
    hs_input_free(&w->input);
    w->report = (hs_report){0};
}

static hs_status read_job(watcher *w, const char *folder) {
    HS_TRY(hs_input_add(&w->input, folder, &w->read_error));
    if (!w->input.is_run)
        return hs_fail(&w->read_error, HS_ERR_FORMAT, "%s is no run folder", folder);
    return hs_report_make(&w->report, &w->input, (hs_progress){0}, NULL, &w->read_error);
}

/* Takes a snapshot of the machine, and reads the job again if that is due. A long run takes longer to read,
 * and so is read less often. An unreadable job is no error: the dashboard shows the reason. */
static hs_status refresh(watcher *w, hs_error *err) {
    if (!hs_snapshot_read(&w->snapshot))
        return hs_fail_memory(err);
    int64_t start_ns = hs_now_ns();
    if (start_ns < w->next_read_ns)
        return HS_OK;
    free_job(w);
    const char *folder = choose_folder(w);
    bool is_readable = folder && read_job(w, folder) == HS_OK;
    w->dashboard = (hs_dashboard){
        .snapshot = &w->snapshot,
        .folder = folder,
        .report = is_readable ? &w->report : NULL,
        .error = w->read_error.message,
        .job_pid = is_readable ? find_launcher_pid(w) : 0,
        .now_ns = hs_clock_ns(CLOCK_REALTIME),
    };
    int64_t cost_ns = hs_now_ns() - start_ns;
    w->next_read_ns = start_ns + cost_ns * INTERVAL_PER_READ_COST;
    return HS_OK;
}

static void render_frame(watcher *w, int rows, hs_text *out) {
    hs_terminal terminal = hs_cli_terminal(NULL, out);
    hs_text_clear(out);
    w->dashboard.rows = rows;
    hs_dashboard_render(&w->dashboard, &terminal);
}

static hs_status print_one_frame(watcher *w, hs_text *out, hs_error *err) {
    nanosleep(&(struct timespec){0, FIRST_FRAME_DELAY_NS}, NULL);
    HS_TRY(refresh(w, err));
    if (w->opts.folder && !w->dashboard.report) {
        *err = w->read_error;
        return err->code;
    }
    render_frame(w, PRINTED_FRAME_ROWS, out);
    return hs_cli_write(out, NULL, err);
}

static const char *footer_text(const watcher *w, int64_t window_requested_ns) {
    if (hs_now_ns() < window_requested_ns + WINDOW_NOTICE_NS)
        return "q quit   asked for a window on the next steps";
    return w->dashboard.job_pid ? "q quit   w take a window" : "q quit";
}

static hs_status draw_until_quit(watcher *w, hs_screen *screen, hs_text *out, hs_error *err) {
    int64_t next_frame_ns = hs_now_ns() + FIRST_FRAME_DELAY_NS;
    int64_t window_requested_ns = INT64_MIN;
    for (;;) {
        int key = hs_screen_wait(screen, next_frame_ns - hs_now_ns());
        if (key == HS_KEY_QUIT)
            return HS_OK;
        if (hs_now_ns() >= next_frame_ns || !w->dashboard.snapshot) {
            HS_TRY(refresh(w, err));
            next_frame_ns = hs_now_ns() + FRAME_INTERVAL_NS;
        }
        if (key == 'w' && w->dashboard.job_pid && kill(w->dashboard.job_pid, HS_WINDOW_SIGNAL) == 0)
            window_requested_ns = hs_now_ns();
        render_frame(w, hs_screen_rows() - 1, out);
        hs_screen_draw(out, hs_cli_terminal(NULL, out).width, footer_text(w, window_requested_ns));
    }
}

static hs_status watch(watcher *w, hs_text *out, hs_error *err) {
    if (!hs_snapshot_open(&w->snapshot))
        return hs_fail_memory(err);
    const char *term = getenv("TERM");
    bool is_dumb = term && strcmp(term, "dumb") == 0;
    if (w->opts.once || !isatty(STDOUT_FILENO) || is_dumb)
        return print_one_frame(w, out, err);
    hs_screen screen;
    HS_TRY(hs_screen_open(&screen, err));
    hs_status status = draw_until_quit(w, &screen, out, err);
    hs_screen_close(&screen);
    return status;
}

int hs_cli_watch(int argc, char **argv, hs_install_paths install) {
    (void)install;
    watcher w = {0};
    hs_error err;
    if (parse_options(argc, argv, &w.opts, &err) != HS_OK)
        return hs_cli_fail(&err);
    if (w.opts.help) {
        fputs(usage, stdout);
        return HS_EXIT_OK;
    }
    hs_text out = {0};
    hs_status status = watch(&w, &out, &err);
    free_job(&w);
    hs_snapshot_close(&w.snapshot);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
