/* run_list.h: expands the paths given for one side of a diff into runs. A run is a run folder, a trace, or a
 * folder of per-rank traces. */
#pragma once

#include "import/input.h"

#include <sys/stat.h>

typedef struct {
    const char *path;   /* The input owns it. */
    hs_input input;     /* Listed, but not read. */
    struct stat source; /* Of its first source, which identifies the run. Zero if it has none. */
} hs_listed_run;

/* Zero-initialise it. */
typedef HS_VEC(hs_listed_run) hs_run_list;

/* Appends the runs at `path`: one run; a folder of runs, in natural order; or, if there is no such path, a
 * comma-separated list of those. Fails on a run that the list already has, under any name; on more than
 * HS_MAX_RUNS; and on a pipe among several runs, since one of them is read twice. */
hs_status hs_run_list_add(hs_run_list *runs, const char *path, hs_error *err);
void hs_run_list_free(hs_run_list *runs);
