/* launch.h: what `hotstep run` needs around the job: a folder and an interpreter. */
#pragma once

#include "cli/cli.h"

/* Makes `wanted`, which may also be an empty folder already; or, if that is NULL, the next free
 * hotstep-runs/NAME-0001. Appends its path to `folder`. */
hs_status hs_make_run_folder(const char *wanted, const char *job_name, hs_text *folder, hs_error *err);

/* Each appends a path. The Python is the active environment's, else the one beside this program, else the
 * one on PATH. */
void hs_find_python(hs_home home, hs_text *path);
hs_status hs_find_package(hs_home home, hs_text *path, hs_error *err);
