/* launcher_log.c: loads job.hslog and system.hslog into one profile, and ranks the outcomes of
 * several nodes. */
#include "import/launcher_log.h"

#include "import/hslog/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <unistd.h>

/* `hotstep run` holds a lock on its log for as long as it lives. Unlike a pid, a lock can be checked from
 * another node. */
static bool is_locked(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool locked = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(fd);
    return locked;
}

/* A missing or damaged system log loses only the gauges, so it is not an error. */
static hs_status read_logs(const char *job_path, hs_profile *logs, hs_error *err) {
    assert(hs_ends_with(job_path, HS_JOB_LOG));
    const hs_read_options options = {0};
    int folder_len = (int)(strlen(job_path) - strlen(HS_JOB_LOG));
    hs_text system_path = {0};
    hs_text_printf(&system_path, "%.*s" HS_SYSTEM_LOG, folder_len, job_path);
    hs_status status =
        system_path.failed ? hs_fail_memory(err) : hs_hslog_read(system_path.at, 0, &options, logs, err);
    hs_text_free(&system_path);
    if (status == HS_ERR_MEMORY)
        return status;
    return hs_hslog_read(job_path, 0, &options, logs, err);
}

hs_status hs_launcher_logs_add(hs_launcher_logs *all, const char *path, hs_error *err) {
    hs_profile *logs = hs_profile_new();
    if (!logs || !hs_vec_push(all, (hs_launcher_log){.logs = logs})) {
        hs_profile_free(logs);
        return hs_fail_memory(err);
    }
    /* Check the lock before reading: if the job ends in between, the log then has its exit status. */
    bool was_locked = is_locked(path);
    HS_TRY(read_logs(path, logs, err));
    const int64_t *metadata = logs->metadata;
    hs_vec_last(all)->job = (hs_job){
        .exit_status = metadata[HS_META_EXIT_STATUS],
        .signal = metadata[HS_META_SIGNAL],
        .peak_rss_bytes = metadata[HS_META_PEAK_RSS],
        .oom_kills = metadata[HS_META_OOM_KILLS],
        .running = was_locked && metadata[HS_META_EXIT_STATUS] == HS_UNKNOWN,
    };
    return HS_OK;
}

/* The node with the highest priority stands for the job. When one node fails, the others fail because they
 * lost it, so a failure with a signal or an OOM kill is the likelier cause. */
static int priority(hs_job job) {
    enum { SUCCEEDED, END_UNKNOWN, FAILED, FAILED_WITH_SIGNAL_OR_OOM, FAILED_WITH_BOTH, STILL_RUNNING };
    if (job.running)
        return STILL_RUNNING;
    if (job.exit_status > 0)
        return FAILED + (job.signal > 0) + (job.oom_kills > 0);
    return job.exit_status == HS_UNKNOWN ? END_UNKNOWN : SUCCEEDED;
}

hs_job hs_launcher_logs_outcome(const hs_launcher_logs *all) {
    hs_job combined = {HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    for (size_t i = 0; i < all->len; i++) {
        hs_job job = all->at[i].job;
        int64_t peak_bytes = hs_max(combined.peak_rss_bytes, job.peak_rss_bytes);
        if (i == 0 || priority(job) > priority(combined))
            combined = job;
        combined.peak_rss_bytes = peak_bytes;
    }
    return combined;
}

const hs_launcher_log *hs_launcher_log_of(const hs_launcher_logs *all, const hs_profile *rank) {
    for (size_t i = 0; rank->recorded && i < all->len; i++) {
        const hs_profile *launcher = all->at[i].logs;
        if (strcmp(hs_name(launcher, launcher->host), hs_name(rank, rank->host)) == 0)
            return &all->at[i];
    }
    return NULL;
}

/* A job can queue behind its own threads too. So other jobs are blamed only for the cores that they used and
 * that this job could have had. */
void hs_launcher_log_describe_machine(const hs_launcher_log *launcher, hs_profile *rank) {
    const double min_cores = 0.15; /* Less is the kernel's own work, or a rounding of ticks. */
    const double ns_per_tick = 1e7;
    const hs_profile *logs = launcher->logs;
    rank->peak_flops = (double)hs_max(0, logs->metadata[HS_META_PEAK_FLOPS]);
    const hs_gauge *job = hs_gauge_of(&logs->gauges, HS_GAUGE_JOB_CPU, 0);
    int64_t busy_ticks = hs_gauge_growth(hs_gauge_of(&logs->gauges, HS_GAUGE_CPU_BUSY, 0));
    int64_t quota_millicores = hs_gauge_of(&logs->gauges, HS_GAUGE_QUOTA, 0)->last;
    if (hs_gauge_growth(job) <= 0 || busy_ticks <= 0 || job->last_ns <= job->first_ns)
        return;
    double job_cores = hs_share(hs_gauge_growth(job), job->last_ns - job->first_ns);
    double usable_cores = (double)rank->cores;
    if (quota_millicores > 0)
        usable_cores = fmin(usable_cores, (double)quota_millicores / 1000);
    rank->other_jobs_cores =
        fmax(0, hs_share(busy_ticks, job->last_ns - job->first_ns) * ns_per_tick - job_cores);
    double taken_cores = fmin(rank->other_jobs_cores, usable_cores - job_cores);
    if (taken_cores >= min_cores)
        rank->max_taken_share = taken_cores / (taken_cores + job_cores);
}

bool hs_launcher_log_has_uuid(const hs_launcher_log *launcher, uint32_t index, const char *uuid) {
    hs_str listed = hs_map_get(&launcher->logs->gpu_uuids, index);
    return listed != HS_NONE && strcmp(hs_name(launcher->logs, listed), uuid) == 0;
}

bool hs_launcher_log_is_gpu_of(const hs_launcher_log *launcher, uint32_t index, const hs_profile *rank) {
    const hs_profile *logs = launcher->logs;
    /* Under MIG the job has only a part of the card that NVML describes. */
    int64_t own_bytes = rank->metadata[HS_META_JOB_GPU];
    if (own_bytes > 0 &&
        hs_share(own_bytes, hs_gauge_of(&logs->gauges, HS_GAUGE_GPU_MEMORY, index)->last) < 0.75)
        return false;
    if (rank->gpu_uuid)
        return hs_launcher_log_has_uuid(launcher, index, hs_name(rank, rank->gpu_uuid));
    bool is_only_gpu = logs->device_names.len == 1 && rank->gauges.list.len;
    return is_only_gpu || hs_gauge_of(&logs->gauges, HS_GAUGE_GPU_JOB, index)->peak > 0;
}

void hs_launcher_logs_free(hs_launcher_logs *all) {
    for (size_t i = 0; i < all->len; i++)
        hs_profile_free(all->at[i].logs);
    hs_vec_free(all);
}
