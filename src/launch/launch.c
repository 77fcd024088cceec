#include "launch/launch.h"

#include "base/clock.h"
#include "system/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

static const char no_environment[] = "cannot set up the job's environment";

const char *hs_job_name(const hs_job_words *job) {
    for (char **word = job->words; job->is_command && *word; word++)
        if (hs_ends_with(*word, ".py"))
            return *word;
    return job->module ? job->module : job->words[0];
}

bool hs_job_argv(const hs_job_words *job, char *python, hs_argv *argv) {
    bool ok = job->is_command || hs_vec_push(argv, python);
    ok = ok && (!job->module || (hs_vec_push(argv, "-m") && hs_vec_push(argv, (char *)job->module)));
    for (char **word = job->words; ok && *word; word++)
        ok = hs_vec_push(argv, *word);
    return ok && hs_vec_push(argv, NULL);
}

hs_status hs_set_variable(const char *name, int64_t number, hs_error *err) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    return setenv(name, number ? digits : "", 1) == 0 ? HS_OK : hs_fail_os(err, no_environment);
}

/* Every Python that the job starts finds our sitecustomize first, whatever the launcher. */
hs_status hs_inject(const char *package, const char *folder, hs_recording_plan plan, hs_error *err) {
    const char *before = getenv("PYTHONPATH");
    hs_text path = {0};
    hs_text_printf(&path, "%s/_boot%s%s", package, before && *before ? ":" : "", before ? before : "");
    char *absolute = realpath(folder, NULL);
    bool ok = absolute && !path.failed && setenv("PYTHONPATH", path.at, 1) == 0 &&
              setenv("HOTSTEP_RUN", absolute, 1) == 0 &&
              setenv("HOTSTEP_WINDOW", plan.window ? plan.window : "", 1) == 0;
    free(absolute);
    hs_text_free(&path);
    if (!ok)
        return hs_fail_os(err, no_environment);
    HS_TRY(hs_set_variable("HOTSTEP_NVTX", plan.nvtx, err));
    HS_TRY(hs_set_variable("HOTSTEP_STEPS", plan.steps, err));
    return hs_set_variable("HOTSTEP_SECONDS", plan.seconds, err);
}

hs_status hs_job_log_open(hs_job_log *log, const char *folder, hs_error *err) {
    hs_text_printf(&log->path, "%s/" HS_JOB_LOG, folder);
    hs_text_printf(&log->system_path, "%s/" HS_SYSTEM_LOG, folder);
    if (log->path.failed || log->system_path.failed)
        return hs_fail_memory(err);
    HS_TRY(hs_log_create(&log->log, log->path.at, err));
    log->is_open = true;
    flock(log->log.fd, LOCK_EX); /* Readers take this for a sign of life. */
    hs_log_process(&log->log);
    log->earlier_oom_kills = hs_cgroup_read("").oom_kills;
    return HS_OK;
}

void hs_job_log_sample(hs_job_log *log) {
    hs_sampler_start(&log->sampler, log->system_path.at);
}

void hs_job_log_ending(hs_job_log *log, const hs_job *job) {
    hs_log_fact(&log->log, HS_FACT_OOM_KILLS, hs_growth(log->earlier_oom_kills, hs_cgroup_read("").oom_kills),
                "");
    hs_log_fact(&log->log, HS_FACT_SIGNAL, job->signal, "");
    hs_log_fact(&log->log, HS_FACT_PEAK_RSS, job->peak_rss_bytes, "");
    hs_log_fact(&log->log, HS_FACT_ALIVE, hs_now_ns(), "");
    hs_log_fact(&log->log, HS_FACT_EXIT_STATUS, job->exit_status, "");
}

void hs_job_log_close(hs_job_log *log, bool keep) {
    hs_sampler_stop(&log->sampler);
    if (log->is_open)
        hs_log_close(&log->log);
    if (log->is_open && !keep)
        unlink(log->path.at);
    hs_text_free(&log->path);
    hs_text_free(&log->system_path);
}
