#include "import/launcher_log.h"

#include "import/hslog/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* `hotstep run` holds a lock on its log for as long as it lives, which tells even from another node. */
static bool is_locked(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (fd >= 0)
        close(fd);
    return locked;
}

static hs_status read_logs(const char *path, hs_profile *logs, hs_error *err) {
    hs_text beside = {0};
    hs_text_printf(&beside, "%.*s" HS_SYSTEM_LOG, (int)(strlen(path) - strlen(HS_JOB_LOG)), path);
    /* The gauges are worth less than the steps, so a run does not fail to open for their sake. */
    hs_status status = beside.failed ? hs_fail_memory(err)
                                     : hs_recording_read(beside.at, 0, &(hs_read_options){0}, logs, err);
    hs_text_free(&beside);
    return status == HS_ERR_MEMORY ? status : hs_recording_read(path, 0, &(hs_read_options){0}, logs, err);
}

hs_status hs_launches_add(hs_launches *launches, const char *path, hs_error *err) {
    hs_profile *logs = hs_profile_new();
    if (!logs || !hs_vec_push(launches, (hs_launch){.logs = logs})) {
        hs_profile_free(logs);
        return hs_fail_memory(err);
    }
    bool was_locked = is_locked(path); /* Asked first, so that a job that ends meanwhile has its status. */
    HS_TRY(read_logs(path, logs, err));
    const int64_t *facts = logs->facts;
    hs_vec_last(launches)->job =
        (hs_job){facts[HS_FACT_EXIT_STATUS], facts[HS_FACT_SIGNAL], facts[HS_FACT_PEAK_RSS],
                 facts[HS_FACT_OOM_KILLS], was_locked && facts[HS_FACT_EXIT_STATUS] == HS_UNKNOWN};
    return HS_OK;
}

/* When one node fails, the others do too, for want of it. */
static int badness(hs_job job) {
    return job.running           ? 5
           : job.exit_status > 0 ? 2 + (job.signal > 0) + (job.oom_kills > 0)
                                 : job.exit_status == HS_UNKNOWN;
}

hs_job hs_launches_job(const hs_launches *launches) {
    hs_job worst = {HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN, HS_UNKNOWN};
    for (size_t i = 0; i < launches->len; i++) {
        hs_job job = launches->at[i].job;
        int64_t peak_bytes = hs_max(worst.peak_rss_bytes, job.peak_rss_bytes);
        worst = !i || badness(job) > badness(worst) ? job : worst;
        worst.peak_rss_bytes = peak_bytes;
    }
    return worst;
}

void hs_launches_free(hs_launches *launches) {
    for (size_t i = 0; i < launches->len; i++)
        hs_profile_free(launches->at[i].logs);
    hs_vec_free(launches);
}
