#include "base/clock.h"
#include "cli/cli.h"
#include "cli/screen.h"
#include "render/dashboard.h"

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

#define FRAME_NS HS_SECOND
#define FIRST_FRAME_NS (200 * HS_MS)
enum { PAUSE_TO_COST = 10, ROWS_OF_A_PAGE = 50 };

typedef struct {
    const char *wanted;
    bool once, help;

    hs_snapshot snapshot;
    char found[PATH_MAX];
    hs_input input;
    hs_report report;
    hs_error trouble;
    int64_t next_report_ns;
    hs_dashboard dashboard;
} watcher;

static hs_status parse(int argc, char **argv, watcher *w, hs_error *err) {
    static const struct option options[] = {
        {"once", no_argument, NULL, '1'}, {"help", no_argument, NULL, 'h'}, {0}};
    for (int option; (option = hs_cli_option(argc, argv, ":h", options, err)) != -1;) {
        switch (option) {
        case '1': w->once = true; break;
        case 'h': w->help = true; return HS_OK;
        default: return HS_ERR_USAGE;
        }
    }
    w->wanted = argv[optind];
    return optind + 1 >= argc ? HS_OK : hs_fail(err, HS_ERR_USAGE, "watch takes one run folder");
}

/* A `hotstep run` keeps its job log open, among its first few files. */
static bool find_folder_of(const hs_process *process, char folder[PATH_MAX]) {
    enum { FIRST_FILES = 32 };
    bool likely = strcmp(process->name, "hotstep") == 0 || hs_starts_with(process->name, "python");
    for (int fd = 0; likely && fd < FIRST_FILES; fd++) {
        char link[64], path[PATH_MAX] = "";
        snprintf(link, sizeof link, "/proc/%d/fd/%d", process->pid, fd);
        if (readlink(link, path, sizeof path - 1) > 0 && hs_ends_with(path, "/" HS_JOB_LOG)) {
            snprintf(folder, PATH_MAX, "%.*s", (int)(strlen(path) - strlen("/" HS_JOB_LOG)), path);
            return true;
        }
    }
    return false;
}

/* A job that has ended stays on the screen until there is another. */
static const char *choose_folder(watcher *w) {
    int64_t newest_ns = INT64_MIN;
    for (size_t i = 0; !w->wanted && !w->dashboard.job_pid && i < w->snapshot.processes.len; i++) {
        const hs_process *process = &w->snapshot.processes.at[i];
        if (process->started_ns > newest_ns && find_folder_of(process, w->found))
            newest_ns = process->started_ns;
    }
    char here[PATH_MAX];
    bool is_below =
        getcwd(here, sizeof here) && hs_starts_with(w->found, here) && w->found[strlen(here)] == '/';
    return w->wanted ? w->wanted : !*w->found ? NULL : w->found + (is_below ? strlen(here) + 1 : 0);
}

/* The folder may have come from another machine, or another container, where that pid is someone else's. */
static int local_pid(const watcher *w) {
    const hs_launch *launch = w->input.launches.len ? w->input.launches.at : NULL;
    const hs_process *process = launch && launch->job.running
                                    ? hs_processes_find(&w->snapshot.processes, (int)launch->logs->pid)
                                    : NULL;
    return process && find_folder_of(process, (char[PATH_MAX]){0}) ? process->pid : 0;
}

static void forget_job(watcher *w) {
    hs_report_free(&w->report);
    hs_input_free(&w->input);
    w->report = (hs_report){0};
}

static hs_status read_job(watcher *w, const char *folder) {
    HS_TRY(hs_input_add(&w->input, folder, &w->trouble));
    if (!w->input.is_run)
        return hs_fail(&w->trouble, HS_ERR_FORMAT, "%s is no run folder", folder);
    return hs_report_make(&w->report, &w->input, (hs_progress){0}, NULL, &w->trouble);
}

/* The whole run is read each time, so a long one is read less often. */
static hs_status look(watcher *w, hs_error *err) {
    if (!hs_snapshot_read(&w->snapshot))
        return hs_fail_memory(err);
    int64_t start_ns = hs_now_ns();
    if (start_ns < w->next_report_ns)
        return HS_OK;
    forget_job(w);
    const char *folder = choose_folder(w);
    bool readable = folder && read_job(w, folder) == HS_OK;
    w->dashboard = (hs_dashboard){&w->snapshot,
                                  folder,
                                  readable ? &w->report : NULL,
                                  w->trouble.message,
                                  readable ? local_pid(w) : 0,
                                  hs_clock_ns(CLOCK_REALTIME)};
    w->next_report_ns = start_ns + (hs_now_ns() - start_ns) * PAUSE_TO_COST;
    return HS_OK;
}

static void render(watcher *w, int rows, hs_text *out) {
    hs_terminal terminal = hs_terminal_at(STDOUT_FILENO, out);
    hs_text_clear(out);
    w->dashboard.rows = rows;
    hs_dashboard_render(&w->dashboard, &terminal);
}

static hs_status print_once(watcher *w, hs_text *out, hs_error *err) {
    nanosleep(&(struct timespec){0, FIRST_FRAME_NS}, NULL);
    HS_TRY(look(w, err));
    if (w->wanted && !w->dashboard.report) {
        *err = w->trouble;
        return err->code;
    }
    render(w, ROWS_OF_A_PAGE, out);
    return hs_cli_write(out, NULL, STDOUT_FILENO, err);
}

static hs_status keep_drawing(watcher *w, hs_screen *screen, hs_text *out, hs_error *err) {
    int64_t next_frame_ns = hs_now_ns() + FIRST_FRAME_NS, asked_ns = INT64_MIN;
    for (int key; (key = hs_screen_wait(screen, next_frame_ns - hs_now_ns())) != HS_KEY_QUIT;) {
        if (hs_now_ns() >= next_frame_ns || !w->dashboard.snapshot) {
            HS_TRY(look(w, err));
            next_frame_ns = hs_now_ns() + FRAME_NS;
        }
        if (key == 'w' && w->dashboard.job_pid && kill(w->dashboard.job_pid, HS_WINDOW_SIGNAL) == 0)
            asked_ns = hs_now_ns();
        render(w, hs_screen_rows() - 1, out);
        hs_screen_draw(out, hs_terminal_at(STDOUT_FILENO, out).width,
                       asked_ns + 3 * HS_SECOND > hs_now_ns()
                           ? "q quit   asked for a window on the next steps"
                       : w->dashboard.job_pid ? "q quit   w take a window"
                                              : "q quit");
    }
    return HS_OK;
}

static hs_status watch(watcher *w, hs_text *out, hs_error *err) {
    hs_screen screen;
    const char *kind = getenv("TERM");
    if (!hs_snapshot_open(&w->snapshot))
        return hs_fail_memory(err);
    if (w->once || !isatty(STDOUT_FILENO) || (kind && strcmp(kind, "dumb") == 0))
        return print_once(w, out, err);
    HS_TRY(hs_screen_open(&screen, err));
    hs_status status = keep_drawing(w, &screen, out, err);
    hs_screen_close(&screen);
    return status;
}

int hs_cli_watch(int argc, char **argv, hs_home home) {
    (void)home;
    watcher w = {0};
    hs_text out = {0};
    hs_error err;
    hs_status status = parse(argc, argv, &w, &err);
    if (w.help)
        fputs(usage, stdout);
    else if (status == HS_OK)
        status = watch(&w, &out, &err);
    forget_job(&w);
    hs_snapshot_close(&w.snapshot);
    hs_text_free(&out);
    return status == HS_OK ? HS_EXIT_OK : hs_cli_fail(&err);
}
