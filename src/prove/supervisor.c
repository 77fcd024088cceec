#include "prove/supervisor.h"

#include "base/clock.h"
#include "prove/scratch.h"
#include "system/processes.h"
#include "system/procfs.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORTEST_PAUSE_NS (250 * HS_MS)
/* For a job that has taken its last step to wind up, and for what it leaves to clean up after it. */
#define WINDING_UP_NS (5 * HS_SECOND)
#define CLEANING_UP_NS (500 * HS_MS)
enum { PAUSE_TO_COST = 100 };

static hs_status set_up(const hs_warrant *w, hs_error *err) {
    hs_path temporary = hs_path_in(w->folder, "tmp"), run = hs_path_in(w->folder, HS_TRIAL_RUN);
    int input = open("/dev/null", O_RDONLY),
        output = open(hs_path_in(w->folder, HS_TRIAL_OUTPUT).text, O_WRONLY | O_CREAT | O_APPEND, 0600);
    bool ok = input >= 0 && output >= 0 && dup2(input, STDIN_FILENO) >= 0 &&
              dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
              mkdir(temporary.text, 0700) == 0 && mkdir(run.text, 0700) == 0 &&
              setenv("HOTSTEP_TRIAL", w->folder, 1) == 0 && setenv("TMPDIR", temporary.text, 1) == 0 &&
              setenv("TORCHINDUCTOR_CACHE_DIR", hs_path_in(w->scratch, "compiled").text, 0) == 0 &&
              setenv("PYTHONHASHSEED", "0", 0) == 0;
    if (!ok)
        return hs_fail_os(err, "cannot set up a trial");
    HS_TRY(hs_set_variable("HOTSTEP_VARIATION", w->variation, err));
    return hs_inject(w->package, run.text, w->plan, err);
}

/* Libraries are counted as much as the process that has the most of them. */
static int64_t memory_in_use(hs_processes *all) {
    int64_t own_bytes = 0, file_bytes = 0;
    hs_page page;
    bool ok = hs_processes_read(all);
    for (size_t i = 0; ok && i < all->len; i++) {
        if (!hs_descends_from(all, all->at[i].pid, getpid()))
            continue;
        hs_page_read(&page, "/proc/%d/smaps_rollup", all->at[i].pid);
        own_bytes += hs_max(0, hs_page_number(&page, "Pss_Anon", 1024)) +
                     hs_max(0, hs_page_number(&page, "Pss_Shmem", 1024));
        hs_page_read(&page, "/proc/%d/status", all->at[i].pid);
        file_bytes = hs_max(file_bytes, hs_page_number(&page, "RssFile", 1024));
    }
    return own_bytes + file_bytes;
}

/* Until a child ends, or that long. False if the warden is called off. */
static bool pause_for(int64_t ns) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    return sigtimedwait(&awaited, NULL, &(struct timespec){ns / HS_SECOND, ns % HS_SECOND}) != SIGTERM;
}

static hs_job watch(const hs_warrant *w, pid_t job, hs_processes *all, hs_warden_log *log) {
    hs_path mark = hs_path_in(w->folder, HS_TRIAL_RUN "/" HS_LAST_STEP_MARK);
    int64_t deadline_ns = hs_now_ns() + w->limit_ns;
    int status = 0;
    struct rusage usage = {0};
    for (pid_t ended = 0; ended != job && ended >= 0;) {
        int64_t now_ns = hs_now_ns();
        log->peak_bytes = hs_max(log->peak_bytes, memory_in_use(all));
        int64_t pause_ns = hs_max(SHORTEST_PAUSE_NS, (hs_now_ns() - now_ns) * PAUSE_TO_COST);
        bool goes_on = now_ns < deadline_ns && pause_for(hs_min(pause_ns, deadline_ns - now_ns));
        if (!log->reached_last_step && (log->reached_last_step = access(mark.text, F_OK) == 0))
            deadline_ns = hs_now_ns() + WINDING_UP_NS;
        if ((log->timed_out = !goes_on))
            kill(job, SIGKILL);
        do
            ended = wait4(-1, &status, goes_on ? WNOHANG : 0, &usage);
        while (ended > 0 && ended != job);
    }
    return hs_child_ending(status, &usage);
}

/* Each process that dies hands its children to the warden, so none is left once there is none to wait for. */
static void sweep(hs_processes *all) {
    int64_t deadline_ns = hs_now_ns() + CLEANING_UP_NS;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        bool is_due = !ended && hs_now_ns() >= deadline_ns && hs_processes_read(all);
        for (size_t i = 0; is_due && i < all->len; i++)
            if (hs_descends_from(all, all->at[i].pid, getpid()))
                kill(all->at[i].pid, SIGKILL);
        if (!ended)
            pause_for(20 * HS_MS);
    }
}

static hs_status guard(const hs_warrant *w, hs_job_log *job_log, hs_warden_log *log) {
    hs_child child = {.mask_before = w->mask};
    hs_processes all = {0};
    HS_TRY(set_up(w, &log->err));
    HS_TRY(hs_job_log_open(job_log, hs_path_in(w->folder, HS_TRIAL_RUN).text, &log->err));
    HS_TRY(hs_child_spawn(&child, w->argv, &log->err));
    if (!w->plan.window) /* Only a diagnosis needs the machine's samples. */
        hs_job_log_sample(job_log);
    hs_job job = watch(w, child.pid, &all, log);
    sweep(&all);
    hs_job_log_ending(job_log, &job);
    hs_vec_free(&all);
    return HS_OK;
}

static _Noreturn void serve(const hs_warrant *w, pid_t parent, int answer) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    hs_job_log job_log = {0};
    hs_warden_log log = {0};
    if (getppid() == parent)
        log.err.code = guard(w, &job_log, &log);
    hs_job_log_close(&job_log, true);
    if (getppid() != parent)
        hs_scratch_remove(w->scratch);
    _exit(write(answer, &log, sizeof log) != sizeof log);
}

hs_status hs_warden_run(const hs_warrant *warrant, const sigset_t *awaited, int *interrupt,
                        hs_warden_log *log, hs_error *err) {
    int answer[2];
    if (pipe2(answer, O_CLOEXEC) != 0)
        return hs_fail_os(err, "cannot start a trial");
    pid_t parent = getpid(), warden = fork();
    if (warden == 0)
        serve(warrant, parent, answer[1]);
    hs_status status = warden < 0 ? hs_fail_os(err, "cannot start a trial") : HS_OK;
    close(answer[1]);
    while (status == HS_OK && waitpid(warden, NULL, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, NULL);
        if (number > 0 && number != SIGCHLD) {
            *interrupt = number;
            kill(warden, SIGTERM);
        }
    }
    if (status == HS_OK && read(answer[0], log, sizeof *log) != sizeof *log)
        status = hs_fail(err, HS_ERR_IO, "the process that watched over a trial was killed");
    else if (status == HS_OK && (status = log->err.code) != HS_OK)
        *err = log->err;
    close(answer[0]);
    return status;
}
