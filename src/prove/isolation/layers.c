#include "prove/isolation/layers.h"

#include "prove/isolation/copy.h"
#include "prove/isolation/mounts.h"
#include "prove/isolation/unmapped.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Real files are copied before every run, whether or not the job will write to them. */
#define MAX_FILE_BYTES ((int64_t)(64 * HS_MIB))
#define MAX_TOTAL_BYTES ((int64_t)(256 * HS_MIB))

/* `tree` is "files" or "gone". */
static hs_path staged_path(const char *run_folder, const char *tree, const char *path) {
    return hs_path_under(hs_path_under(run_folder, tree).text, path);
}

static bool is_file(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool hs_is_staged(const char *run_folder, const char *path) {
    return access(staged_path(run_folder, "files", path).text, F_OK) == 0 ||
           access(staged_path(run_folder, "gone", path).text, F_OK) == 0;
}

/* Returns a path at which nothing exists yet, for a layer that stands for `real`. */
static hs_path new_layer(hs_layers *layers, const char *real) {
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, layers->count++);
    return hs_path_under(hs_path_is_within(real, "/dev/shm") ? layers->shm_store.text : layers->store.text,
                         name);
}

/* Such a link stays one, since Python looks for a script's modules beside the link's target. */
static bool links_to_staged_file(const hs_layers *layers, const char *path) {
    hs_path target;
    return realpath(path, target.text) && strcmp(target.text, path) != 0 &&
           is_file(staged_path(layers->run_folder, "files", target.text).text);
}

typedef enum { ADD_FILES, ADD_WHITEOUTS } staging;

/* Adds what is staged at or below `real` to a layer, in which `copy` stands for `real`. */
static bool add_staged(const hs_layers *layers, staging what, const char *real, const char *copy) {
    hs_path source = staged_path(layers->run_folder, what == ADD_FILES ? "files" : "gone", real);
    struct stat status;
    if (lstat(source.text, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    if (!S_ISDIR(status.st_mode) && what == ADD_FILES)
        return links_to_staged_file(layers, real) || hs_copy_file(real, source.text, copy);
    if (!S_ISDIR(status.st_mode)) /* To overlayfs, device 0 marks a deleted file. */
        return mknod(copy, S_IFCHR, 0) == 0 || errno == EEXIST;
    hs_paths names = {0};
    bool ok = hs_copy_folder(real, copy) && hs_paths_list(&names, source.text);
    for (size_t i = 0; ok && i < names.len; i++)
        ok = add_staged(layers, what, hs_path_under(real, names.at[i]).text,
                        hs_path_under(copy, names.at[i]).text);
    hs_paths_free(&names);
    return ok;
}

static bool copy_small_file(hs_layers *layers, const char *real, const char *copy) {
    struct stat status;
    if (stat(real, &status) != 0)
        return false;
    if (status.st_size > hs_min(MAX_FILE_BYTES, layers->bytes_left)) {
        errno = EFBIG;
        return false;
    }
    if (!hs_copy_file(real, real, copy))
        return false;
    layers->bytes_left -= status.st_size;
    return true;
}

/* Copies `path` and the folders above it into `upper`, the layer of `folder`. What cannot be copied is left
 * to the overlay, which then refuses to change it. */
static void add_unmapped(hs_layers *layers, const char *folder, const char *upper, const char *path) {
    hs_path real = hs_path_under("/", path);
    const char *relative = real.text + strlen(folder);
    for (char *end = real.text + strlen(folder); *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        struct stat status;
        if (lstat(real.text, &status) != 0)
            return;
        hs_path copy = hs_path_under(upper, relative);
        if (S_ISREG(status.st_mode))
            copy_small_file(layers, real.text, copy.text);
        if (!S_ISDIR(status.st_mode) || !hs_copy_folder(real.text, copy.text))
            return;
        *end = separator;
    }
}

bool hs_layers_mount_overlay(hs_layers *layers, const char *folder, const char *target) {
    hs_path upper = new_layer(layers, folder), work = new_layer(layers, folder);
    bool ok = hs_copy_folder(folder, upper.text) && mkdir(work.text, 0700) == 0 &&
              add_staged(layers, ADD_FILES, folder, upper.text) &&
              add_staged(layers, ADD_WHITEOUTS, folder, upper.text);
    for (size_t i = 0; ok && i < layers->unmapped.len; i++)
        if (hs_path_is_within(layers->unmapped.at[i], folder))
            add_unmapped(layers, folder, upper.text, layers->unmapped.at[i]);
    return ok && hs_mount_overlay(folder, upper.text, work.text, target);
}

static bool copy_entry(hs_layers *layers, const char *real, const char *copy, bool *needs_mount) {
    struct stat status;
    *needs_mount = false;
    if (is_file(copy) || is_file(staged_path(layers->run_folder, "gone", real).text) ||
        lstat(real, &status) != 0)
        return true;
    if (S_ISLNK(status.st_mode))
        return hs_copy_symlink(real, copy) || errno == ENOENT;
    if (S_ISREG(status.st_mode) && copy_small_file(layers, real, copy))
        return true;
    *needs_mount = true;
    return S_ISDIR(status.st_mode) ? hs_copy_folder(real, copy) : mknod(copy, S_IFREG, 0) == 0;
}

bool hs_layers_mount_folder_copy(hs_layers *layers, const char *folder, const char *target,
                                 hs_paths *to_mount) {
    hs_path copy = new_layer(layers, folder);
    hs_paths names = {0};
    bool ok = hs_paths_list(&names, folder) && hs_copy_folder(folder, copy.text) &&
              add_staged(layers, ADD_FILES, folder, copy.text);
    for (size_t i = 0; ok && i < names.len; i++) {
        const char *name = names.at[i];
        bool needs_mount;
        ok = copy_entry(layers, hs_path_under(folder, name).text, hs_path_under(copy.text, name).text,
                        &needs_mount);
        if (ok && needs_mount)
            ok = hs_paths_add(to_mount, name);
    }
    hs_paths_free(&names);
    return ok && hs_mount_bind(copy.text, target);
}

bool hs_layers_mount_file_copy(hs_layers *layers, const char *file, const char *target) {
    hs_path copy = new_layer(layers, file);
    return add_staged(layers, ADD_FILES, file, copy.text) &&
           (is_file(copy.text) || copy_small_file(layers, file, copy.text)) &&
           hs_mount_bind(copy.text, target);
}

/* A folder made in a setgid folder would pass on a group that may be unmapped. */
static bool make_store(const char *store) {
    return mkdir(store, 0700) == 0 && chown(store, (uid_t)-1, getegid()) == 0 && chmod(store, 0700) == 0;
}

/* Loader workers pass batches through /dev/shm, so it must be as fast and as large as the real one. */
static bool mount_shm_store(const char *store) {
    char options[64] = "mode=700";
    struct statvfs real;
    if (statvfs("/dev/shm", &real) == 0)
        snprintf(options, sizeof options, "mode=700,size=%" PRIu64, (uint64_t)real.f_blocks * real.f_frsize);
    return mkdir(store, 0700) == 0 && mount("hotstep", store, "tmpfs", 0, options) == 0;
}

/* Without extended attributes an overlay mounts, but a deleted folder cannot be made again. */
static bool can_hold_upper_layers(hs_layers *layers) {
    hs_path lower = new_layer(layers, "/"), upper = new_layer(layers, "/"), work = new_layer(layers, "/");
    return mkdir(lower.text, 0700) == 0 && mkdir(upper.text, 0700) == 0 && mkdir(work.text, 0700) == 0 &&
           (setxattr(work.text, "trusted.hotstep", "", 0, 0) == 0 ||
            setxattr(work.text, "user.hotstep", "", 0, 0) == 0) &&
           hs_mount_overlay(lower.text, upper.text, work.text, lower.text) &&
           umount2(lower.text, MNT_DETACH) == 0;
}

hs_status hs_layers_open(hs_layers *layers, const char *scratch, const char *run_folder, bool in_memory,
                         hs_error *err) {
    *layers = (hs_layers){.run_folder = run_folder, .bytes_left = MAX_TOTAL_BYTES};
    layers->store = hs_path_under(run_folder, "layers");
    layers->shm_store = hs_path_under(layers->store.text, "shm");
    const char *store = layers->store.text;
    bool ok = make_store(store) && (!in_memory || mount("hotstep", store, "tmpfs", 0, "mode=700") == 0) &&
              mount_shm_store(layers->shm_store.text) && can_hold_upper_layers(layers);
    if (!ok)
        return hs_fail_os(err, "cannot mount an overlay");
    return hs_unmapped_load(scratch, &layers->unmapped, err);
}

void hs_layers_close(hs_layers *layers) {
    hs_paths_free(&layers->unmapped);
}
