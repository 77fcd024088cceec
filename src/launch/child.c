#include "launch/child.h"

#include "system/processes.h"
#include "system/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long a scheduler may take to get round to all the processes that it signals. */
#define BROADCAST_NS (30 * HS_MS)

void hs_child_hold_signals(hs_child *child) {
    *child = (hs_child){0};
    sigfillset(&child->held);
    signal(SIGCHLD, SIG_DFL); /* Were it ignored, the child's status would be thrown away. */
    pthread_sigmask(SIG_BLOCK, &child->held, &child->mask_before);
}

void hs_child_release_signals(hs_child *child) {
    while (sigtimedwait(&child->held, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &child->mask_before, NULL);
}

/* Nothing in a signal says whether it was sent to this process alone, or to its whole group and so to the job
 * as well. A bystander that blocks them all can tell. It is another program, so that `pkill hotstep` misses
 * it, and it ends with its input. */
static void call_witness(hs_child *child) {
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    if (posix_spawn_file_actions_init(&actions) == 0) {
        if (posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) != 0 ||
            posix_spawnp(&child->witness, "cat", &actions, NULL, (char *[]){"cat", NULL}, (char *[]){NULL}) !=
                0)
            child->witness = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[0]);
    if (child->witness)
        child->witness_input = ends[1];
    else
        close(ends[1]);
}

static void dismiss_witness(hs_child *child) {
    if (!child->witness)
        return;
    close(child->witness_input);
    kill(child->witness, SIGKILL);
    waitpid(child->witness, NULL, 0);
    child->witness = 0;
}

static uint64_t bit_of(int number) {
    return UINT64_C(1) << (number - 1);
}

/* The signals that it has had since it was last asked. */
static uint64_t hear_witness(hs_child *child) {
    hs_page status;
    const char *pending =
        hs_page_read(&status, "/proc/%d/status", child->witness) ? hs_page_find(&status, "ShdPnd") : NULL;
    uint64_t seen = pending ? strtoull(pending, NULL, 16) : 0;
    if (seen) {
        dismiss_witness(child);
        call_witness(child);
    }
    return seen;
}

hs_status hs_child_spawn(hs_child *child, char **argv, hs_error *err) {
    int failure[2], cause = 0;
    if (pipe2(failure, O_CLOEXEC) != 0)
        return hs_fail_os(err, "cannot start the job");
    if ((child->pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* The one way to pass that signal on. */
        sigprocmask(SIG_SETMASK, &child->mask_before, NULL);
        execvp(argv[0], argv);
        _exit(write(failure[1], &errno, sizeof errno) > 0 ? 127 : 126);
    }
    cause = child->pid < 0 ? errno : 0;
    close(failure[1]);
    if (!cause && read(failure[0], &cause, sizeof cause) > 0)
        waitpid(child->pid, NULL, 0);
    close(failure[0]);
    return (errno = cause) ? hs_fail_os(err, argv[0]) : HS_OK;
}

hs_status hs_child_start(hs_child *child, char **argv, hs_error *err) {
    HS_TRY(hs_child_spawn(child, argv, err));
    call_witness(child);
    return HS_OK;
}

/* A launcher would not pass the request for a window on to its ranks. */
static void ask_for_windows(const hs_child *child) {
    hs_processes all = {0};
    bool ok = hs_processes_read(&all);
    for (size_t i = 0; ok && i < all.len; i++)
        if (hs_descends_from(&all, all.at[i].pid, child->pid))
            kill(all.at[i].pid, HS_WINDOW_SIGNAL);
    hs_vec_free(&all);
}

/* With no witness, only the terminal is known to signal the whole group. */
static uint64_t for_the_job(const hs_child *child, const siginfo_t *info) {
    bool has_it =
        info->si_code == SI_KERNEL ? !child->witness : info->si_pid == child->pid || info->si_pid == getpid();
    return info->si_signo == SIGCHLD || has_it ? 0 : bit_of(info->si_signo);
}

static void pass_signals_on(hs_child *child) {
    siginfo_t info;
    uint64_t due = sigwaitinfo(&child->held, &info) > 0 ? for_the_job(child, &info) : 0;
    if (!due)
        return;
    nanosleep(&(struct timespec){0, BROADCAST_NS}, NULL);
    while (sigtimedwait(&child->held, &info, &(struct timespec){0}) > 0)
        due |= for_the_job(child, &info);
    if (due & bit_of(HS_WINDOW_SIGNAL))
        ask_for_windows(child);
    due &= ~hear_witness(child);
    for (int number = 1; number <= 64; number++)
        if (due & bit_of(number))
            kill(child->pid, number);
}

/* A shell gives its prompt back only when this process stops too. */
static void stop_with(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

hs_status hs_child_await(hs_child *child, hs_job *job, hs_error *err) {
    int status = 0;
    struct rusage usage = {0};
    pid_t changed;
    while ((changed = wait4(child->pid, &status, WNOHANG | WUNTRACED, &usage)) == 0 ||
           (changed > 0 && WIFSTOPPED(status))) {
        if (!changed)
            pass_signals_on(child);
        else if (WSTOPSIG(status) != SIGSTOP)
            stop_with(WSTOPSIG(status));
    }
    hs_status result = changed < 0 ? hs_fail_os(err, "cannot wait for the job") : HS_OK;
    dismiss_witness(child);
    *job = hs_child_ending(status, &usage);
    return result;
}

hs_job hs_child_ending(int status, const struct rusage *usage) {
    return (hs_job){
        .exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : HS_UNKNOWN,
        .peak_rss_bytes = usage->ru_maxrss * 1024,
    };
}
