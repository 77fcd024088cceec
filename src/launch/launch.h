/* launch.h: what a recorded job needs around it: a folder, an interpreter, an environment and a log. */
#pragma once

#include "base/text.h"
#include "import/launcher_log.h"
#include "record/system_sampler.h"

/* What `python -m hotstep` knows for sure, and the executable has to look for. */
typedef struct {
    const char *python, *package;
} hs_home;

/* A JOB as the user gave it. */
typedef struct {
    const char *module; /* Of -m. */
    char **words;       /* The script or command, if there is no module; then the arguments. */
    bool is_command;
} hs_job_words;

typedef HS_VEC(char *) hs_argv;

const char *hs_job_name(const hs_job_words *job);
/* Borrows the words, and ends them with NULL. */
HS_MUST_USE bool hs_job_argv(const hs_job_words *job, char *python, hs_argv *argv);

/* Makes `wanted`, which may also be an empty folder already; or, if that is NULL, the next free
 * hotstep-runs/NAME-0001, with `suffix` after NAME. Appends its path to `folder`. */
hs_status hs_make_run_folder(const char *wanted, const char *job_name, const char *suffix, hs_text *folder,
                             hs_error *err);

/* Each appends a path. The Python is the active environment's, else the one beside this program, else the
 * one on PATH. */
void hs_find_python(hs_home home, hs_text *path);
hs_status hs_find_package(hs_home home, hs_text *path, hs_error *err);

typedef struct {
    int64_t steps, seconds; /* The job is ended after that much training; 0 is never. */
    const char *window;     /* START:COUNT, or NULL. */
    bool nvtx;
} hs_recording_plan;

/* Sets this process's environment so that every Python under it records into `folder`. */
hs_status hs_inject(const char *package, const char *folder, hs_recording_plan plan, hs_error *err);
hs_status hs_set_variable(const char *name, int64_t number, hs_error *err);

/* The job as it is seen from outside. Zero-initialise it. It must not move. */
typedef struct {
    hs_text path, system_path;
    hs_log log;
    hs_sampler sampler;
    int64_t earlier_oom_kills;
    bool is_open;
} hs_job_log;

hs_status hs_job_log_open(hs_job_log *log, const char *folder, hs_error *err);
/* Starts a thread, so the job should be forked first. */
void hs_job_log_sample(hs_job_log *log);
void hs_job_log_ending(hs_job_log *log, const hs_job *job);
/* Also after a failure to open it. */
void hs_job_log_close(hs_job_log *log, bool keep);
