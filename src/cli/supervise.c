#include "cli/launch.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static hs_status spawn(char **argv, const sigset_t *mask, pid_t *child, hs_error *err) {
    posix_spawnattr_t attributes;
    if (posix_spawnattr_init(&attributes) != 0)
        return hs_fail_memory(err);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawnp(child, argv[0], NULL, &attributes, argv, environ);
    hs_status status = errno ? hs_fail_os(err, argv[0]) : HS_OK;
    posix_spawnattr_destroy(&attributes);
    return status;
}

static hs_status await_exit(pid_t child, const sigset_t *watched, hs_job *job, hs_error *err) {
    int status = 0;
    struct rusage usage = {0};
    for (pid_t ended = 0; ended != child;) {
        siginfo_t info;
        int number = sigwaitinfo(watched, &info);
        /* What the terminal sends, such as Ctrl-C, has reached the child already. */
        if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != child)
            kill(child, number);
        if ((ended = wait4(child, &status, WNOHANG, &usage)) < 0)
            return hs_fail_os(err, "cannot wait for the job");
    }
    *job = (hs_job){
        .exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : HS_UNKNOWN,
        .peak_rss_bytes = usage.ru_maxrss * 1024,
    };
    return HS_OK;
}

hs_status hs_supervise(char **argv, hs_job *job, hs_error *err) {
    static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t watched, before;
    sigemptyset(&watched);
    for (size_t i = 0; i < HS_COUNT(signals); i++)
        sigaddset(&watched, signals[i]);
    signal(SIGCHLD, SIG_DFL); /* Were it ignored, the child's status would be thrown away. */
    pthread_sigmask(SIG_BLOCK, &watched, &before);
    pid_t child;
    hs_status status = spawn(argv, &before, &child, err);
    if (status == HS_OK)
        status = await_exit(child, &watched, job, err);
    while (sigtimedwait(&watched, NULL, &(struct timespec){0}) > 0)
        continue; /* These were meant for the job; the report is still due. */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
