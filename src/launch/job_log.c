#include "launch/job_log.h"

#include "base/clock.h"
#include "system/cgroup.h"
#include "system/peak_flops.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

hs_status hs_job_log_open(hs_job_log *log, const char *run_folder, hs_error *err) {
    assert(!log->is_open);
    hs_text_printf(&log->path, "%s/" HS_JOB_LOG, run_folder);
    hs_text_printf(&log->system_path, "%s/" HS_SYSTEM_LOG, run_folder);
    if (log->path.failed || log->system_path.failed)
        return hs_fail_memory(err);
    HS_TRY(hs_log_create(&log->log, log->path.at, err));
    log->is_open = true;
    /* A reader that finds the file locked knows that the job is still running. */
    log->lock_fd = open(log->path.at, O_RDWR | O_CLOEXEC);
    if (log->lock_fd >= 0)
        flock(log->lock_fd, LOCK_EX);
    hs_log_process(&log->log);
    log->oom_kills_at_start = hs_cgroup_read("").oom_kills;
    return HS_OK;
}

void hs_job_log_start_sampler(hs_job_log *log) {
    assert(log->is_open);
    hs_system_sampler_start(&log->sampler, log->system_path.at, log->lock_fd);
}

void hs_job_log_write_exit(hs_job_log *log, const hs_job *job) {
    assert(log->is_open);
    int64_t oom_kills = hs_growth(log->oom_kills_at_start, hs_cgroup_read("").oom_kills);
    hs_log_metadata(&log->log, HS_META_OOM_KILLS, oom_kills, "");
    hs_log_metadata(&log->log, HS_META_SIGNAL, job->signal, "");
    hs_log_metadata(&log->log, HS_META_PEAK_RSS, job->peak_rss_bytes, "");
    hs_log_metadata(&log->log, HS_META_ALIVE, hs_now_ns(), "");
    hs_log_metadata(&log->log, HS_META_EXIT_STATUS, job->exit_status, "");
}

void hs_job_log_write_peak_flops(hs_job_log *log) {
    assert(log->is_open);
    hs_log_metadata(&log->log, HS_META_PEAK_FLOPS, hs_measure_peak_flops(), "");
}

void hs_job_log_close(hs_job_log *log, bool keep_file) {
    hs_system_sampler_stop(&log->sampler);
    if (log->is_open) {
        hs_log_close(&log->log);
        if (log->lock_fd >= 0)
            close(log->lock_fd);
        if (!keep_file)
            unlink(log->path.at);
    }
    hs_text_free(&log->path);
    hs_text_free(&log->system_path);
}
