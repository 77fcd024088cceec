/* layers.h: the private files and folders that take a trial's writes in place of the real ones.
 *
 * A layer stands for one real path. It is filled before it is mounted, so nothing here can write to a real
 * file. A function that returns a bool sets errno when it fails. */
#pragma once

#include "prove/isolation/paths.h"

typedef struct {
    const char *run_folder;
    hs_path store;      /* The folder in which layers are made. */
    hs_path shm_store;  /* The same for /dev/shm: a tmpfs of its size. */
    hs_paths unmapped;  /* See unmapped.h. */
    int64_t count;      /* Of layers so far. */
    int64_t bytes_left; /* Of real files that may still be copied. */
} hs_layers;

/* Call it in the trial's mount namespace, and hs_layers_close even if it fails. Fails if the store cannot
 * hold an upper layer, as on NFS or overlayfs. With `in_memory` the store is a tmpfs. */
hs_status hs_layers_open(hs_layers *layers, const char *scratch, const char *run_folder, bool in_memory,
                         hs_error *err);
void hs_layers_close(hs_layers *layers);

/* Mounts at `target` an overlay of the real `folder`, with the staged changes in it. */
HS_MUST_USE bool hs_layers_mount_overlay(hs_layers *layers, const char *folder, const char *target);
/* Mounts at `target` a copy of the real `folder`, which has the staged changes. Subfolders are empty, and so
 * are the files that were not copied; the names of both are appended to `to_mount`. */
HS_MUST_USE bool hs_layers_mount_folder_copy(hs_layers *layers, const char *folder, const char *target,
                                             hs_paths *to_mount);
/* Mounts at `target` a copy of the real `file`, or of its staged text. Fails with EFBIG for a large file. */
HS_MUST_USE bool hs_layers_mount_file_copy(hs_layers *layers, const char *file, const char *target);

/* Whether a patch writes or deletes `path`, or anything below it. */
bool hs_is_staged(const char *run_folder, const char *path);
