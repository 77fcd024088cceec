#include "sample/thread_probe.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older C libraries lack these. The number is the same on every architecture. */
enum { CLOSE_RANGE = 436, UNSHARE_TABLE = 1 << 1 };

/* The calls that wait for time to pass, for another process, or for a GPU. Any other that blocks does I/O. */
static const long waiting_calls[] = {
    SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,         SYS_pselect6,        SYS_epoll_pwait, SYS_wait4,
    SYS_waitid,    SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_restart_syscall, SYS_ioctl,       SYS_flock,
    SYS_mmap,      SYS_munmap,          SYS_clone,
#ifdef SYS_poll
    SYS_poll,      SYS_select,          SYS_epoll_wait,    SYS_pause,           SYS_vfork,
#endif
};

hs_thread_probe hs_thread_probe_of_self(void) {
    hs_thread_probe probe = {(pid_t)syscall(SYS_gettid), .syscall_fd = -1, .io_fd = -1, .schedstat_fd = -1};
    pthread_getcpuclockid(pthread_self(), &probe.cpu_clock);
    return probe;
}

static int open_file(const hs_thread_probe *probe, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", probe->id, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

void hs_thread_probe_open(hs_thread_probe *probe) {
    bool has_own_table = syscall(CLOSE_RANGE, 0u, ~0u, UNSHARE_TABLE) == 0;
    probe->syscall_fd = has_own_table ? open_file(probe, "syscall") : -1;
    probe->io_fd = has_own_table ? open_file(probe, "io") : -1;
    probe->schedstat_fd = has_own_table ? open_file(probe, "schedstat") : -1;
}

int64_t hs_thread_probe_cpu_ns(const hs_thread_probe *probe) {
    struct timespec time;
    return clock_gettime(probe->cpu_clock, &time) == 0 ? time.tv_sec * HS_SECOND + time.tv_nsec : HS_UNKNOWN;
}

typedef struct {
    char text[256];
} file_start;

/* The text is empty if the file cannot be read. */
static file_start read_file(int fd) {
    file_start file;
    ssize_t len = fd < 0 ? 0 : pread(fd, file.text, sizeof file.text - 1, 0);
    file.text[len > 0 ? len : 0] = '\0';
    return file;
}

/* The file says "running"; or gives the call's number and arguments; or -1 for a wait in a page fault. */
hs_blocked_on hs_thread_probe_blocked(const hs_thread_probe *probe, uintptr_t *address) {
    file_start file = read_file(probe->syscall_fd);
    if (hs_starts_with(file.text, "running"))
        return HS_NOT_BLOCKED;
    char *arguments;
    long number = strtol(file.text, &arguments, 10);
    if (arguments == file.text)
        return HS_BLOCKED_OTHERWISE;
    if (number == SYS_futex) {
        *address = (uintptr_t)strtoull(arguments, NULL, 16);
        return HS_BLOCKED_ON_LOCK;
    }
    for (size_t i = 0; i < HS_COUNT(waiting_calls); i++)
        if (number == waiting_calls[i])
            return HS_BLOCKED_OTHERWISE;
    return HS_BLOCKED_ON_IO;
}

int64_t hs_thread_probe_queued_ns(const hs_thread_probe *probe) {
    file_start file = read_file(probe->schedstat_fd);
    const char *second = strchr(file.text, ' ');
    return second ? strtoll(second, NULL, 10) : 0;
}

static int64_t number_after(const file_start *file, const char *key) {
    const char *found = strstr(file->text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

int64_t hs_thread_probe_io_ns(const hs_thread_probe *probe) {
    enum { BYTES_PER_NS = 2, NS_PER_CALL = 2000 };
    file_start file = read_file(probe->io_fd);
    return (number_after(&file, "rchar:") + number_after(&file, "wchar:")) / BYTES_PER_NS +
           (number_after(&file, "syscr:") + number_after(&file, "syscw:")) * NS_PER_CALL;
}
