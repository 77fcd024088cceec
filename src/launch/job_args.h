/* job_args.h: the JOB on hotstep's command line, and the argv that runs it. */
#pragma once

#include "base/vec.h"

/* One of three forms:
 *
 *                        module   is_command   argv
 *   SCRIPT.py ARG...     NULL     false        SCRIPT.py ARG...
 *   -m MODULE ARG...     MODULE   false        ARG...
 *   -- COMMAND ARG...    NULL     true         COMMAND ARG...
 */
typedef struct {
    const char *module;
    char **argv; /* Borrowed from hotstep's own argv, and ended by NULL. */
    bool is_command;
} hs_job_args;

typedef HS_VEC(char *) hs_argv;

/* Returns the script or the module. For a command, that is its first word ending in .py, else the program. */
const char *hs_job_name(const hs_job_args *job);
/* Appends the job's whole command line to `argv`, and then NULL. Borrows every string. Returns false if out
 * of memory. */
HS_MUST_USE bool hs_job_build_argv(const hs_job_args *job, char *python, hs_argv *argv);
