/* supervisor.c: the supervisor process, and hotstep's side of starting and awaiting it.
 *
 *   hotstep --fork--> supervisor (own session, subreaper) --exec--> job --> workers, ranks, daemons
 *
 * The supervisor's states:
 *
 *   SETTING UP   Redirects the standard streams, sets the environment, and starts the job.
 *       |        A failure goes straight to REPORTING.
 *       v
 *   RUNNING      Samples memory and reaps orphans until the job ends. Kills the job at the timeout, or on
 *       |   |    SIGTERM, which hotstep sends to cancel the run and the kernel sends when hotstep dies.
 *       |   v
 *       |  EXITING   The recorder has marked the last step. As RUNNING, with EXIT_GRACE_NS left.
 *       v   v
 *   REAPING      The job has ended. Its descendants get ORPHAN_GRACE_NS to exit, and are then killed.
 *       |
 *       v
 *   REPORTING    Deletes the scratch folder if hotstep has died, writes the result to a pipe, and exits.
 *
 * Every signal is blocked in the supervisor. It takes SIGCHLD and SIGTERM with sigtimedwait. */
#include "prove/supervisor.h"

#include "base/clock.h"
#include "launch/child.h"
#include "launch/job_log.h"
#include "prove/scratch.h"
#include "system/processes.h"
#include "system/procfs.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_GRACE_NS (5 * HS_SECOND)
#define ORPHAN_GRACE_NS (500 * HS_MS)
#define REAP_INTERVAL_NS (20 * HS_MS)
#define MIN_SAMPLE_INTERVAL_NS (250 * HS_MS)
/* The pause after a memory sample is at least this many times as long as the sample took. */
enum { PAUSE_PER_SAMPLE_COST = 100 };

static bool redirect_streams(const char *output_path) {
    int input = open("/dev/null", O_RDONLY);
    int output = open(output_path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    return input >= 0 && output >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
           dup2(output, STDERR_FILENO) >= 0;
}

/* Prepares the streams, folders and environment that the job inherits. All runs share one compiler cache and
 * one hash seed, unless the user has set those variables. */
static hs_status set_up(const hs_supervisor_options *options, hs_error *err) {
    hs_path tmpdir = hs_path_in(options->folder, "tmp");
    hs_path recording = hs_path_in(options->folder, HS_TRIAL_RECORDING);
    hs_path compiler_cache = hs_path_in(options->scratch, "compiled");
    bool ok = redirect_streams(hs_path_in(options->folder, HS_TRIAL_OUTPUT).text) &&
              mkdir(tmpdir.text, 0700) == 0 && mkdir(recording.text, 0700) == 0 &&
              setenv("HOTSTEP_TRIAL", options->folder, 1) == 0 && setenv("TMPDIR", tmpdir.text, 1) == 0 &&
              setenv("TORCHINDUCTOR_CACHE_DIR", compiler_cache.text, 0) == 0 &&
              setenv("PYTHONHASHSEED", "0", 0) == 0;
    if (!ok)
        return hs_fail_os(err, "cannot set up a trial");
    HS_TRY(hs_environment_set_number("HOTSTEP_VARIATION", options->seed_variation, err));
    return hs_environment_enable_recorder(options->package, recording.text, options->recorder, err);
}

/* Returns the memory of all descendants: the sum of their proportional anonymous and shared memory, plus the
 * largest file-backed size of any one, since they mostly map the same libraries. `processes` is a buffer. */
static int64_t sample_memory_bytes(hs_processes *processes) {
    if (!hs_processes_read(processes))
        return 0;
    int64_t anonymous_bytes = 0, max_file_bytes = 0;
    hs_proc_file file;
    for (size_t i = 0; i < processes->len; i++) {
        int pid = processes->at[i].pid;
        if (!hs_descends_from(processes, pid, getpid()))
            continue;
        hs_procfs_read(&file, "/proc/%d/smaps_rollup", pid);
        anonymous_bytes += hs_max(0, hs_procfs_number(&file, "Pss_Anon", 1024));
        anonymous_bytes += hs_max(0, hs_procfs_number(&file, "Pss_Shmem", 1024));
        hs_procfs_read(&file, "/proc/%d/status", pid);
        max_file_bytes = hs_max(max_file_bytes, hs_procfs_number(&file, "RssFile", 1024));
    }
    return anonymous_bytes + max_file_bytes;
}

/* Sleeps for `ns`, or until SIGCHLD or SIGTERM arrives. Returns false for SIGTERM, which cancels the run. */
static bool sleep_unless_cancelled(int64_t ns) {
    assert(ns > 0);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    return sigtimedwait(&awaited, NULL, &(struct timespec){ns / HS_SECOND, ns % HS_SECOND}) != SIGTERM;
}

/* RUNNING and EXITING. Returns how the job ended. */
static hs_job wait_for_job(const hs_supervisor_options *options, pid_t job_pid, hs_processes *processes,
                           hs_supervisor_result *result) {
    assert(job_pid > 0); /* To kill(), 0 and -1 mean many processes. */
    hs_path last_step_mark = hs_path_in(options->folder, HS_TRIAL_RECORDING "/" HS_LAST_STEP_MARK);
    int64_t deadline_ns = hs_now_ns() + options->timeout_ns;
    int wait_status = 0;
    struct rusage usage = {0};
    pid_t reaped = 0;
    while (reaped != job_pid && reaped >= 0) {
        int64_t now_ns = hs_now_ns();
        result->peak_bytes = hs_max(result->peak_bytes, sample_memory_bytes(processes));
        int64_t sample_cost_ns = hs_now_ns() - now_ns;
        int64_t pause_ns = hs_max(MIN_SAMPLE_INTERVAL_NS, sample_cost_ns * PAUSE_PER_SAMPLE_COST);
        bool may_continue =
            now_ns < deadline_ns && sleep_unless_cancelled(hs_min(pause_ns, deadline_ns - now_ns));
        if (!result->reached_last_step && access(last_step_mark.text, F_OK) == 0) {
            result->reached_last_step = true;
            deadline_ns = hs_now_ns() + EXIT_GRACE_NS;
        }
        result->killed_job = !may_continue;
        if (result->killed_job)
            kill(job_pid, SIGKILL);
        /* Reap the orphans that have ended. After a kill, block until the job itself is reaped. */
        do
            reaped = wait4(-1, &wait_status, may_continue ? WNOHANG : 0, &usage);
        while (reaped > 0 && reaped != job_pid);
    }
    return hs_child_exit_info(wait_status, &usage);
}

static void kill_descendants(hs_processes *processes) {
    if (!hs_processes_read(processes))
        return;
    for (size_t i = 0; i < processes->len; i++)
        if (hs_descends_from(processes, processes->at[i].pid, getpid()))
            kill(processes->at[i].pid, SIGKILL);
}

/* REAPING. The children of a process that dies become the supervisor's, so once waitpid finds no child, no
 * descendant is left. */
static void reap_descendants(hs_processes *processes) {
    int64_t deadline_ns = hs_now_ns() + ORPHAN_GRACE_NS;
    for (;;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0)
            return;
        if (reaped > 0)
            continue;
        if (hs_now_ns() >= deadline_ns)
            kill_descendants(processes);
        sleep_unless_cancelled(REAP_INTERVAL_NS);
    }
}

/* SETTING UP to REAPING. */
static hs_status supervise(const hs_supervisor_options *options, hs_job_log *job_log,
                           hs_supervisor_result *result) {
    hs_child child = {.mask_before = options->job_mask};
    hs_processes processes = {0};
    HS_TRY(set_up(options, &result->err));
    HS_TRY(hs_job_log_open(job_log, hs_path_in(options->folder, HS_TRIAL_RECORDING).text, &result->err));
    HS_TRY(hs_child_spawn(&child, options->argv, &result->err));
    /* Only a diagnosis has the default window, and only a diagnosis needs samples of the machine. */
    if (!options->recorder.window)
        hs_job_log_start_sampler(job_log);
    hs_job job = wait_for_job(options, child.pid, &processes, result);
    hs_system_sampler_stop(&job_log->sampler); /* It is a descendant too. */
    reap_descendants(&processes);
    hs_job_log_write_exit(job_log, &job);
    hs_vec_free(&processes);
    return HS_OK;
}

static _Noreturn void supervisor_main(const hs_supervisor_options *options, pid_t hotstep_pid,
                                      int result_fd) {
    sigset_t all_signals;
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, NULL);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    hs_job_log job_log = {0};
    hs_supervisor_result result = {0};
    /* If hotstep died before the prctl, no SIGTERM will come, so the job must not start. */
    if (getppid() == hotstep_pid)
        result.err.code = supervise(options, &job_log, &result);
    hs_job_log_close(&job_log, true);
    if (getppid() != hotstep_pid)
        hs_scratch_remove(options->scratch);
    ssize_t written = write(result_fd, &result, sizeof result);
    _exit(written == sizeof result ? 0 : 1);
}

/* Runs in hotstep. Reaps the supervisor, and meanwhile turns each interrupt into a SIGTERM for it. */
static void wait_for_supervisor(pid_t supervisor_pid, const sigset_t *awaited, int *interrupt_signal) {
    assert(supervisor_pid > 0);
    while (waitpid(supervisor_pid, NULL, WNOHANG) == 0) {
        int signo = sigwaitinfo(awaited, NULL);
        if (signo > 0 && signo != SIGCHLD) {
            *interrupt_signal = signo;
            kill(supervisor_pid, SIGTERM);
        }
    }
}

static hs_status read_result(int result_fd, hs_supervisor_result *result, hs_error *err) {
    if (read(result_fd, result, sizeof *result) != sizeof *result)
        return hs_fail(err, HS_ERR_IO, "the process that watched over a trial was killed");
    if (result->err.code != HS_OK)
        *err = result->err;
    return result->err.code;
}

hs_status hs_supervisor_run(const hs_supervisor_options *options, const sigset_t *awaited,
                            int *interrupt_signal, hs_supervisor_result *result, hs_error *err) {
    assert(sigismember(awaited, SIGCHLD) == 1);
    int result_pipe[2];
    if (pipe2(result_pipe, O_CLOEXEC) != 0)
        return hs_fail_os(err, "cannot start a trial");
    pid_t hotstep_pid = getpid();
    pid_t supervisor_pid = fork();
    if (supervisor_pid == 0)
        supervisor_main(options, hotstep_pid, result_pipe[1]);
    hs_status status = supervisor_pid < 0 ? hs_fail_os(err, "cannot start a trial") : HS_OK;
    close(result_pipe[1]);
    if (status == HS_OK) {
        wait_for_supervisor(supervisor_pid, awaited, interrupt_signal);
        status = read_result(result_pipe[0], result, err);
    }
    close(result_pipe[0]);
    return status;
}
