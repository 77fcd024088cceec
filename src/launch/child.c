/* child.c: starts the job, and forwards to it the signals that it did not get by itself.
 *
 * The job shares this process's group. A signal sent to the group (Ctrl-C, many schedulers) reaches both
 * processes and must not be forwarded; a signal sent to this process alone must be. Nothing in siginfo_t
 * tells the two apart, so a third process joins the group: the signal canary, an idle `cat` with every signal
 * blocked. A signal that is pending on the canary went to the whole group.
 *
 * The canary is a different program so that `pkill hotstep` misses it. It reads a pipe from this process, and
 * so exits when this process dies. */
#include "launch/child.h"

#include "system/processes.h"
#include "system/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long a scheduler that signals processes one by one may take to reach all of them. */
#define BROADCAST_NS (30 * HS_MS)
enum { MAX_SIGNAL = 64 };

/* Bit N - 1 stands for signal N, as in /proc/PID/status. */
typedef uint64_t signal_bits;

static signal_bits signal_bit(int signo) {
    assert(signo >= 1 && signo <= MAX_SIGNAL);
    return UINT64_C(1) << (signo - 1);
}

void hs_child_block_signals(hs_child *child) {
    *child = (hs_child){0};
    sigfillset(&child->blocked);
    signal(SIGCHLD, SIG_DFL); /* If SIGCHLD were ignored, the kernel would discard the job's exit status. */
    pthread_sigmask(SIG_BLOCK, &child->blocked, &child->mask_before);
}

void hs_child_restore_signals(hs_child *child) {
    while (sigtimedwait(&child->blocked, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &child->mask_before, NULL);
}

/* The canary inherits this process's mask, which blocks every signal. On failure there is no canary. */
static void start_canary(hs_child *child) {
    assert(!child->canary_pid);
    char *argv[] = {"cat", NULL}, *environment[] = {NULL};
    int stdin_pipe[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(stdin_pipe, O_CLOEXEC) != 0)
        return;
    if (posix_spawn_file_actions_init(&actions) == 0) {
        if (posix_spawn_file_actions_adddup2(&actions, stdin_pipe[0], STDIN_FILENO) != 0 ||
            posix_spawnp(&child->canary_pid, argv[0], &actions, NULL, argv, environment) != 0)
            child->canary_pid = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    close(stdin_pipe[0]);
    if (child->canary_pid)
        child->canary_stdin = stdin_pipe[1];
    else
        close(stdin_pipe[1]);
}

static void stop_canary(hs_child *child) {
    if (!child->canary_pid)
        return;
    close(child->canary_stdin);
    kill(child->canary_pid, SIGKILL);
    waitpid(child->canary_pid, NULL, 0);
    child->canary_pid = 0;
}

/* Returns the signals sent to the whole group since the last call. Another process's pending signals cannot
 * be cleared, so a canary that has any is replaced. */
static signal_bits take_group_signals(hs_child *child) {
    hs_proc_file status;
    if (!hs_procfs_read(&status, "/proc/%d/status", child->canary_pid))
        return 0;
    const char *pending_hex = hs_procfs_find(&status, "ShdPnd");
    signal_bits pending = pending_hex ? strtoull(pending_hex, NULL, 16) : 0;
    if (pending) {
        stop_canary(child);
        start_canary(child);
    }
    return pending;
}

/* Runs in the forked process. On failure, writes an hs_error to `error_fd`; a successful exec closes it. */
static _Noreturn void exec_job(const hs_child *child, char **argv, int error_fd) {
    static_assert(sizeof(hs_error) <= PIPE_BUF, "an error is written and read in one piece");
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* SIGKILL cannot be caught, so only the kernel can forward it. */
    hs_error err = {0};
    if (child->prepare)
        err.code = child->prepare(child->context, &err);
    if (err.code == HS_OK) {
        sigprocmask(SIG_SETMASK, &child->mask_before, NULL);
        execvp(argv[0], argv);
        hs_error_set_os(&err, argv[0]);
    }
    ssize_t written = write(error_fd, &err, sizeof err);
    _exit(written > 0 ? 127 : 126);
}

hs_status hs_child_spawn(hs_child *child, char **argv, hs_error *err) {
    assert(argv[0]);
    int error_pipe[2];
    if (pipe2(error_pipe, O_CLOEXEC) != 0)
        return hs_fail_os(err, "cannot start the job");
    child->pid = fork();
    if (child->pid == 0)
        exec_job(child, argv, error_pipe[1]);
    hs_status status = child->pid < 0 ? hs_fail_os(err, argv[0]) : HS_OK;
    close(error_pipe[1]);
    if (status == HS_OK && read(error_pipe[0], err, sizeof *err) == sizeof *err) {
        waitpid(child->pid, NULL, 0);
        status = err->code;
    }
    close(error_pipe[0]);
    return status;
}

hs_status hs_child_start(hs_child *child, char **argv, hs_error *err) {
    HS_TRY(hs_child_spawn(child, argv, err));
    start_canary(child);
    return HS_OK;
}

/* Sends the window signal to every descendant of the job, since a launcher such as torchrun does not forward
 * that signal to its ranks. */
static void request_windows(const hs_child *child) {
    hs_processes processes = {0};
    if (hs_processes_read(&processes))
        for (size_t i = 0; i < processes.len; i++)
            if (hs_descends_from(&processes, processes.at[i].pid, child->pid))
                kill(processes.at[i].pid, HS_WINDOW_SIGNAL);
    hs_vec_free(&processes);
}

/* Returns the signal's bit, or 0 if its sender already shows that it must not be forwarded. */
static signal_bits bit_to_forward(const hs_child *child, const siginfo_t *info) {
    if (info->si_signo == SIGCHLD)
        return 0;
    /* With no canary to ask, assume that the kernel's signals come from the terminal, and so went to the
     * whole group. */
    if (info->si_code == SI_KERNEL)
        return child->canary_pid ? signal_bit(info->si_signo) : 0;
    if (info->si_pid == child->pid || info->si_pid == getpid())
        return 0;
    return signal_bit(info->si_signo);
}

/* Waits for a signal, gathers any that follow within BROADCAST_NS, and forwards those the job did not get. */
static void forward_signals(hs_child *child) {
    siginfo_t info;
    if (sigwaitinfo(&child->blocked, &info) <= 0)
        return;
    signal_bits to_forward = bit_to_forward(child, &info);
    if (!to_forward)
        return;
    nanosleep(&(struct timespec){0, BROADCAST_NS}, NULL);
    while (sigtimedwait(&child->blocked, &info, &(struct timespec){0}) > 0)
        to_forward |= bit_to_forward(child, &info);
    if (to_forward & signal_bit(HS_WINDOW_SIGNAL))
        request_windows(child);
    to_forward &= ~take_group_signals(child);
    for (int signo = 1; signo <= MAX_SIGNAL; signo++)
        if (to_forward & signal_bit(signo))
            kill(child->pid, signo);
}

/* Stops this process with the signal that stopped the job, and returns when it is continued. A shell shows
 * its prompt again only once its own child, this process, has stopped. */
static void stop_self(int signo) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signo);
    raise(signo);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

hs_status hs_child_wait(hs_child *child, hs_job *job, hs_error *err) {
    assert(child->pid > 0); /* To kill() and wait4(), 0 and -1 mean many processes. */
    int wait_status = 0;
    struct rusage usage = {0};
    pid_t waited;
    for (;;) {
        waited = wait4(child->pid, &wait_status, WNOHANG | WUNTRACED, &usage);
        if (waited == 0)
            forward_signals(child);
        else if (waited < 0 || !WIFSTOPPED(wait_status))
            break;
        else if (WSTOPSIG(wait_status) != SIGSTOP)
            stop_self(WSTOPSIG(wait_status));
    }
    hs_status status = waited < 0 ? hs_fail_os(err, "cannot wait for the job") : HS_OK;
    stop_canary(child);
    *job = hs_child_exit_info(wait_status, &usage);
    return status;
}

hs_job hs_child_exit_info(int wait_status, const struct rusage *usage) {
    return (hs_job){
        .exit_status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status),
        .signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : HS_UNKNOWN,
        .peak_rss_bytes = usage->ru_maxrss * 1024,
    };
}
