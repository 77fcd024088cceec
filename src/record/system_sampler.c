#include "record/system_sampler.h"

#include "base/clock.h"
#include "log/writer.h"
#include "system/snapshot.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIN_PAUSE_NS (250 * HS_MS)
#define MAX_PAUSE_NS (30 * HS_SECOND)
#define MAX_WAIT_FOR_END_NS (5 * HS_SECOND)
/* The pause grows with the job's age, and with the cost of a sample. */
enum { AGE_PER_PAUSE = 2000, PAUSE_PER_COST = 100 };

typedef struct {
    hs_log log;
    hs_snapshot snapshot;
    pid_t launcher;
    int64_t started_ns;
    bool has_snapshot;
} sampling;

static void log_machine(sampling *s) {
    const hs_machine *m = &s->snapshot.machine;
    hs_tree_usage job = hs_snapshot_tree(&s->snapshot, s->launcher);
    const hs_process *self = hs_processes_find(&s->snapshot.processes, getpid());
    if (self && self->parent == s->launcher) {
        job.cpu_ns -= self->cpu_ns;
        job.rss_bytes -= self->rss_bytes;
    }
    /* By the last sample the job's first process has been reaped, and its CPU time has moved to the
     * launcher's count for its children. */
    const hs_process *launcher = hs_processes_find(&s->snapshot.processes, s->launcher);
    const int64_t values[HS_GAUGE_GPU_LOAD] = {
        [HS_GAUGE_JOB_CPU] = job.cpu_ns + (launcher ? launcher->children_cpu_ns : 0),
        [HS_GAUGE_JOB_RSS] = job.rss_bytes ? job.rss_bytes : HS_UNKNOWN,
        [HS_GAUGE_CPU_BUSY] = m->cpu.busy,
        [HS_GAUGE_CPU_TOTAL] = m->cpu.total,
        [HS_GAUGE_MEMORY] = m->memory_bytes,
        [HS_GAUGE_AVAILABLE] = m->available_bytes,
        [HS_GAUGE_SWAP_USED] = m->swap_used_bytes,
        [HS_GAUGE_SWAPPED] = m->swapped_bytes,
        [HS_GAUGE_DISK_READ] = m->disk_read_bytes,
        [HS_GAUGE_DISK_WRITTEN] = m->disk_written_bytes,
        [HS_GAUGE_RECEIVED] = m->received.bytes,
        [HS_GAUGE_SENT] = m->sent.bytes,
        [HS_GAUGE_QUOTA] = m->cgroup.quota_millicores,
        [HS_GAUGE_THROTTLED] = m->cgroup.throttled_ns,
        [HS_GAUGE_LIMIT] = m->cgroup.memory_limit_bytes,
        [HS_GAUGE_LIMIT_USED] = m->cgroup.memory_used_bytes,
    };
    for (hs_gauge_kind kind = 0; kind < HS_COUNT(values); kind++)
        hs_log_gauge(&s->log, kind, 0, m->time_ns, values[kind]);
}

static void log_gpu(sampling *s, const hs_gpu *gpu) {
    const int64_t values[HS_GAUGE_ALLOCATED] = {
        [HS_GAUGE_GPU_LOAD] = gpu->load_percent,
        [HS_GAUGE_GPU_MEMORY] = gpu->memory_bytes,
        [HS_GAUGE_GPU_USED] = gpu->used_bytes,
        [HS_GAUGE_GPU_JOB] = hs_snapshot_tree_gpu_bytes(&s->snapshot, s->launcher, gpu),
        [HS_GAUGE_GPU_CELSIUS] = gpu->celsius,
        [HS_GAUGE_GPU_POWER] = gpu->milliwatts,
        [HS_GAUGE_GPU_THROTTLES] = gpu->throttles,
    };
    for (hs_gauge_kind kind = HS_GAUGE_GPU_LOAD; kind < HS_COUNT(values); kind++)
        hs_log_gauge(&s->log, kind, gpu->index, s->snapshot.machine.time_ns, values[kind]);
}

/* The first call opens the snapshot, and logs the names and UUIDs of the GPUs. */
static bool read_snapshot(sampling *s) {
    if (s->has_snapshot)
        return hs_snapshot_read(&s->snapshot);
    s->has_snapshot = true;
    bool ok = hs_snapshot_open(&s->snapshot);
    for (size_t i = 0; i < s->snapshot.gpus.list.len; i++) {
        const hs_gpu *gpu = &s->snapshot.gpus.list.at[i];
        hs_log_metadata(&s->log, HS_META_GPU, gpu->index, gpu->name);
        hs_log_metadata(&s->log, HS_META_GPU_UUID, gpu->index, gpu->uuid);
    }
    return ok;
}

/* Logs one sample, and returns the pause until the next. */
static int64_t sample(sampling *s) {
    int64_t cpu_before_ns = hs_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_first = !s->has_snapshot; /* The first sample's cost is mostly NVML's start-up. */
    if (hs_log_failed(&s->log) || !read_snapshot(s))
        return MAX_PAUSE_NS;
    log_machine(s);
    for (size_t i = 0; i < s->snapshot.gpus.list.len; i++)
        log_gpu(s, &s->snapshot.gpus.list.at[i]);
    int64_t cost_ns = is_first ? 0 : hs_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    int64_t age_ns = hs_now_ns() - s->started_ns;
    int64_t pause_ns = hs_max(age_ns / AGE_PER_PAUSE, cost_ns * PAUSE_PER_COST);
    return hs_min(MAX_PAUSE_NS, hs_max(MIN_PAUSE_NS, pause_ns));
}

/* Returns whether the other end has been closed within `wait_ns`. Neither end ever writes. */
static bool wait_for_close(int socket, int64_t wait_ns) {
    int ready;
    do
        ready = poll(&(struct pollfd){socket, POLLIN}, 1, (int)(wait_ns / HS_MS));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static _Noreturn void run_sampler(const char *log_path, pid_t launcher, int socket) {
    prctl(PR_SET_NAME, "hotstep-sampler");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* A core file would land among the user's. */
    sampling s = {.launcher = launcher, .started_ns = hs_now_ns()};
    hs_error ignored;
    if (hs_log_create(&s.log, log_path, &ignored) != HS_OK)
        _exit(1);
    while (!wait_for_close(socket, sample(&s)))
        continue;
    sample(&s);
    hs_log_close(&s.log);
    hs_snapshot_close(&s.snapshot);
    _exit(0);
}

void hs_system_sampler_start(hs_system_sampler *sampler, const char *log_path, int private_fd) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        close(private_fd);
        close(ends[0]);
        run_sampler(log_path, launcher, ends[1]);
    }
    close(ends[1]);
    if (pid > 0)
        *sampler = (hs_system_sampler){pid, ends[0]};
    else
        close(ends[0]);
}

void hs_system_sampler_stop(hs_system_sampler *sampler) {
    if (!sampler->pid)
        return;
    shutdown(sampler->socket, SHUT_WR);
    if (wait_for_close(sampler->socket, MAX_WAIT_FOR_END_NS))
        waitpid(sampler->pid, NULL, 0);
    else /* It is stuck in the driver, and may stay so even after this. */
        kill(sampler->pid, SIGKILL);
    close(sampler->socket);
    *sampler = (hs_system_sampler){0};
}
