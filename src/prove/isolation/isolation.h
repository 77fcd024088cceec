/* isolation.h: has the kernel keep a trial's writes from the user's files, by the first method that works.
 *
 *   OVERLAY    The job gets a mount namespace in which every writable mount has an overlay (view.h).
 *   LANDLOCK   Python's file calls are redirected (_trial/overlay.py), and the kernel refuses other writes.
 *   NONE       Only that redirection.
 *
 * With each, /dev, /proc, /sys, the scratch folder and the caches of caches.h stay real. */
#pragma once

#include "prove/isolation/view.h"

typedef enum { HS_ISOLATION_OVERLAY, HS_ISOLATION_LANDLOCK, HS_ISOLATION_NONE } hs_isolation_kind;

/* Holds no pointers, and there is nothing to free. */
typedef struct {
    hs_isolation_kind kind;
    hs_path scratch;
    bool in_memory;               /* OVERLAY: the scratch folder cannot hold upper layers, so a tmpfs does. */
    hs_read_only_paths read_only; /* OVERLAY. */
    int landlock_abi;             /* LANDLOCK: the kernel's version of it. */
    hs_error why_not;             /* LANDLOCK and NONE: why there is no overlay. */
} hs_isolation;

/* Tries each method in a child process, which it reaps. Call it once, from the job's working folder, while
 * this process has one thread. `scratch` has no symbolic links; the names "probe", "unmapped" and "caches" in
 * it are taken. For an ordinary user it also searches the file system, for under a second. */
hs_isolation hs_isolation_probe(const char *scratch);

/* Appends one or two sentences for the user: what is guarded, and what is not. */
void hs_isolation_describe(const hs_isolation *isolation, hs_text *out);

/* Isolates this process and its descendants, and sets the variables that _trial/setup.py reads. Call it
 * between fork and exec; after a failure the job must not run. Mounts end with the last process.
 *
 * `folder` is this run's own, inside `scratch`; the names "layers" and "view" in it are taken. The job sees
 * each file `folder`/files/PATH at PATH, and does not see PATH if `folder`/gone/PATH is a file. The folders
 * in PATH are not symbolic links. */
hs_status hs_isolation_enter(const hs_isolation *isolation, const char *scratch, const char *folder,
                             hs_error *err);

/* If a failed job's output shows a write that isolation refused, appends a clause such as "isolation refused
 * a write to PATH, because ...", with no separator before it, and returns true. Call it before the
 * run's folder is deleted. */
bool hs_isolation_explain(const hs_isolation *isolation, const char *job_output, hs_text *out);
