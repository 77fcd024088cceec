/* job_log.h: writes what the launcher sees of a job from outside: how the job ended, and samples of the
 * machine meanwhile. import/launcher_log.h reads both back. */
#pragma once

#include "base/text.h"
#include "import/launcher_log.h"
#include "log/writer.h"
#include "record/system_sampler.h"

/* Zero-initialise it. */
typedef struct {
    hs_text path, system_path; /* Of the job log, and of the sampler's log. */
    hs_log log;
    int lock_fd; /* Valid while the log is open, or -1. */
    hs_system_sampler sampler;
    int64_t oom_kills_at_start; /* The cgroup's counter when the log was opened. */
    bool is_open;               /* Opening succeeded. Stays true after hs_job_log_close. */
} hs_job_log;

/* Creates the job log in `run_folder`, and holds a lock on the file until it is closed. */
hs_status hs_job_log_open(hs_job_log *log, const char *run_folder, hs_error *err);
/* Starts sampling the machine in a child process. */
void hs_job_log_start_sampler(hs_job_log *log);
/* Logs the job's exit status, signal and peak memory, and the cgroup's OOM kills since the log was opened. */
void hs_job_log_write_exit(hs_job_log *log, const hs_job *job);
/* Measures the machine's peak speed, and logs it. Call it once the job has ended. */
void hs_job_log_write_peak_flops(hs_job_log *log);
/* Stops the sampler and closes the log; deletes it unless `keep_file`. Call it even if opening failed. */
void hs_job_log_close(hs_job_log *log, bool keep_file);
