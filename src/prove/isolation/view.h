/* view.h: builds the tree of mounts that a trial sees, and makes it the root.
 *
 * The tree starts empty, and only `real_folders`, sockets, pipes and devices are put in it as they are. So
 * what goes wrong leaves a path read-only or missing, and never writable. A real path appears as:
 *
 *   a folder                      an overlay
 *   a folder above locked mounts  a copy of the folder and its small files, with each subfolder mounted in it
 *   a file that is mounted alone  a copy
 *   what cannot be any of these   itself, read-only */
#pragma once

#include "prove/isolation/paths.h"

typedef struct {
    const char *scratch, *run_folder;
    const hs_paths *real_folders;
    bool in_memory; /* Keep the trial's writes in a tmpfs, and not in `run_folder`. */
} hs_view_options;

/* The writable paths that could only be made read-only. */
typedef struct {
    int64_t count;
    hs_path first;
} hs_read_only_paths;

/* Call it after hs_namespaces_enter. The working folder keeps its path; it is a failure if that would become
 * read-only. */
hs_status hs_view_enter(hs_view_options options, hs_read_only_paths *read_only, hs_error *err);
