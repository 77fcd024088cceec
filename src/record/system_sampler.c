#include "record/system_sampler.h"

#include "base/clock.h"

#include <unistd.h>

#define MIN_PAUSE_NS (250 * HS_MS)
#define MAX_PAUSE_NS (30 * HS_SECOND)
/* The pause grows with the job's age, and with the cost of a sample. */
enum { AGE_PER_PAUSE = 2000, PAUSE_PER_COST = 100 };

static void log_machine(hs_system_sampler *s) {
    const hs_machine *m = &s->snapshot.machine;
    hs_tree_usage job = hs_snapshot_tree(&s->snapshot, getpid());
    /* By the last sample the job's first process has been reaped, and its CPU time has moved to this
     * process's count for its children. */
    const hs_process *self = hs_processes_find(&s->snapshot.processes, getpid());
    const int64_t values[HS_GAUGE_GPU_LOAD] = {
        [HS_GAUGE_JOB_CPU] = job.cpu_ns + (self ? self->children_cpu_ns : 0),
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

static void log_gpu(hs_system_sampler *s, const hs_gpu *gpu) {
    const int64_t values[HS_GAUGE_ALLOCATED] = {
        [HS_GAUGE_GPU_LOAD] = gpu->load_percent,
        [HS_GAUGE_GPU_MEMORY] = gpu->memory_bytes,
        [HS_GAUGE_GPU_USED] = gpu->used_bytes,
        [HS_GAUGE_GPU_JOB] = hs_snapshot_tree_gpu_bytes(&s->snapshot, getpid(), gpu),
        [HS_GAUGE_GPU_CELSIUS] = gpu->celsius,
        [HS_GAUGE_GPU_POWER] = gpu->milliwatts,
        [HS_GAUGE_GPU_THROTTLES] = gpu->throttles,
    };
    for (hs_gauge_kind kind = HS_GAUGE_GPU_LOAD; kind < HS_COUNT(values); kind++)
        hs_log_gauge(&s->log, kind, gpu->index, s->snapshot.machine.time_ns, values[kind]);
}

/* The first call opens the snapshot, and logs the names and UUIDs of the GPUs. */
static bool read_snapshot(hs_system_sampler *s) {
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
static int64_t sample(void *context) {
    hs_system_sampler *s = context;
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

void hs_system_sampler_start(hs_system_sampler *s, const char *log_path) {
    *s = (hs_system_sampler){.started_ns = hs_now_ns()};
    hs_error ignored;
    s->has_log = hs_log_create(&s->log, log_path, &ignored) == HS_OK;
    if (s->has_log)
        hs_ticker_start(&s->ticker, sample, s);
}

void hs_system_sampler_stop(hs_system_sampler *s) {
    if (!s->has_log)
        return;
    hs_ticker_stop(&s->ticker);
    sample(s);
    hs_log_close(&s->log);
    hs_snapshot_close(&s->snapshot);
}
