/* view.c: walks the real mounts from "/" down, and mounts what stands for each at the same path in the view.
 *
 * An overlay or a copy hides the mounts below its folder, so they are added again. A read-only bind brings
 * them along, read-only too; `is_bound` says that a path is in the view already in that way. */
#include "prove/isolation/view.h"

#include "prove/isolation/layers.h"
#include "prove/isolation/mounts.h"

#include <errno.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    hs_view_options options;
    hs_read_only_paths *read_only;
    hs_path root;
    hs_paths mount_points;
    hs_layers layers;
    hs_error *err;
} view;

static hs_status add_path(view *v, const char *path, bool is_bound);

static hs_path in_view(const view *v, const char *path) {
    return hs_path_under(v->root.text, path);
}

/* A path that another process has deleted meanwhile needs no mount. */
static hs_status fail_unless_deleted(view *v, const char *path) {
    return errno == ENOENT ? HS_OK : hs_fail_os(v->err, path);
}

static hs_status bind_read_only(view *v, const char *path, bool is_bound) {
    if (is_bound || hs_mount_bind_read_only(path, in_view(v, path).text))
        return HS_OK;
    return fail_unless_deleted(v, path);
}

/* Decides, by errno, whether a path that could get no layer may be read-only instead. */
static hs_status do_without_layer(view *v, const char *path) {
    bool is_out_of_room = errno == ENOSPC || errno == EDQUOT || errno == ENOMEM;
    if (is_out_of_room || hs_is_staged(v->options.run_folder, path))
        return hs_fail_os(v->err, path);
    if (access(path, W_OK) != 0)
        return HS_OK;
    if (!v->read_only->count)
        v->read_only->first = hs_path_under("/", path);
    v->read_only->count++;
    return HS_OK;
}

static bool is_below(const char *path, const char *folder) {
    return hs_path_is_within(path, folder) && strcmp(path, folder) != 0;
}

/* Adds each mount below `folder` that is not below another such mount. */
static hs_status add_mounts_below(view *v, const char *folder, bool is_bound) {
    char **points = v->mount_points.at;
    for (size_t i = 0; i < v->mount_points.len; i++) {
        bool is_outermost = is_below(points[i], folder);
        for (size_t j = 0; is_outermost && j < i; j++)
            is_outermost = !is_below(points[j], folder) || !is_below(points[i], points[j]);
        if (is_outermost)
            HS_TRY(add_path(v, points[i], is_bound));
    }
    return HS_OK;
}

/* Appends the entries of `folder` that lead to `paths`. */
static bool list_known_entries(hs_paths *names, const char *folder, const hs_paths *paths) {
    for (size_t i = 0; i < paths->len; i++) {
        if (!is_below(paths->at[i], folder))
            continue;
        hs_path rest = hs_path_under("/", paths->at[i] + strlen(folder));
        *strchrnul(rest.text + 1, '/') = '\0';
        if (!hs_paths_add(names, rest.text + 1))
            return false;
    }
    return true;
}

/* For a folder that may be searched but not read, as /home often is, lists what is known to be in it. */
static hs_status list_entries(view *v, const char *folder, hs_paths *names) {
    bool ok = hs_paths_list(names, folder) || (list_known_entries(names, folder, &v->mount_points) &&
                                               list_known_entries(names, folder, &v->layers.unmapped));
    hs_paths_sort(names);
    return ok ? HS_OK : hs_fail_memory(v->err);
}

/* For a folder that the kernel refuses as a layer, because of the mounts below it. */
static hs_status add_each_entry(view *v, const char *folder, bool is_bound) {
    hs_paths names = {0};
    hs_status status = HS_OK;
    bool is_copied = access(folder, R_OK | X_OK) == 0 &&
                     (access(folder, W_OK) == 0 || hs_is_staged(v->options.run_folder, folder));
    if (is_copied) {
        if (!hs_layers_mount_folder_copy(&v->layers, folder, in_view(v, folder).text, &names))
            status = hs_fail_os(v->err, folder);
    } else {
        status = bind_read_only(v, folder, is_bound);
        if (status == HS_OK)
            status = list_entries(v, folder, &names);
    }
    for (size_t i = 0; status == HS_OK && i < names.len; i++)
        status = add_path(v, hs_path_under(folder, names.at[i]).text, !is_copied);
    hs_paths_free(&names);
    return status;
}

static hs_status add_folder(view *v, const char *folder, bool is_bound) {
    bool may_change = hs_mount_is_writable(folder) && access(folder, X_OK) == 0;
    if (may_change || hs_is_staged(v->options.run_folder, folder)) {
        if (hs_mount_has_locked_children(folder))
            return add_each_entry(v, folder, is_bound);
        if (hs_layers_mount_overlay(&v->layers, folder, in_view(v, folder).text))
            return add_mounts_below(v, folder, false);
        HS_TRY(do_without_layer(v, folder));
    }
    HS_TRY(bind_read_only(v, folder, is_bound));
    return add_mounts_below(v, folder, true);
}

static hs_status add_file(view *v, const char *file, bool is_bound) {
    if (access(file, W_OK) == 0 || hs_is_staged(v->options.run_folder, file)) {
        if (hs_layers_mount_file_copy(&v->layers, file, in_view(v, file).text))
            return HS_OK;
        HS_TRY(do_without_layer(v, file));
    }
    return bind_read_only(v, file, is_bound);
}

static bool stays_real(const view *v, const char *path) {
    if (hs_path_is_within(path, "/dev/shm"))
        return false;
    for (size_t i = 0; i < v->options.real_folders->len; i++)
        if (hs_path_is_within(path, v->options.real_folders->at[i]))
            return true;
    return false;
}

static hs_status add_path(view *v, const char *path, bool is_bound) {
    struct stat status;
    if (stays_real(v, path) || lstat(path, &status) != 0 || S_ISLNK(status.st_mode))
        return HS_OK;
    if (S_ISDIR(status.st_mode))
        return add_folder(v, path, is_bound);
    if (S_ISREG(status.st_mode))
        return add_file(v, path, is_bound);
    return bind_read_only(v, path, is_bound); /* That does not hinder a socket, a pipe or a device. */
}

/* /dev/shm holds files, so it is covered as soon as /dev brings it in, and before a real folder inside it. */
static hs_status add_real_folders(view *v) {
    for (size_t i = 0; i < v->options.real_folders->len; i++) {
        const char *folder = v->options.real_folders->at[i];
        if (!hs_mount_bind(folder, in_view(v, folder).text))
            HS_TRY(fail_unless_deleted(v, folder));
        if (strcmp(folder, "/dev") == 0)
            HS_TRY(add_path(v, "/dev/shm", false));
    }
    return HS_OK;
}

/* connect() finds a listener by the socket's inode, and an overlay gives every file an inode of its own. */
static hs_status add_sockets(view *v) {
    hs_paths lines = {0}, sockets = {0};
    bool ok = hs_paths_read(&lines, "/proc/net/unix", '\n') || errno != ENOMEM;
    for (size_t i = 0; ok && i < lines.len; i++) {
        const char *last_column = strstr(lines.at[i], " /");
        if (last_column)
            ok = hs_paths_add(&sockets, last_column + 1);
    }
    hs_paths_sort(&sockets);
    hs_status status = ok ? HS_OK : hs_fail_memory(v->err);
    for (size_t i = 0; status == HS_OK && i < sockets.len; i++) {
        hs_path real;
        struct stat file;
        if (realpath(sockets.at[i], real.text) && !stays_real(v, real.text) && stat(real.text, &file) == 0 &&
            S_ISSOCK(file.st_mode))
            status = bind_read_only(v, real.text, false);
    }
    hs_paths_free(&lines);
    hs_paths_free(&sockets);
    return status;
}

/* The view is built on an unbindable mount, so that binding a folder above it does not copy the view too. */
static hs_status make_root(view *v) {
    hs_path holder = hs_path_under(v->options.run_folder, "view");
    v->root = hs_path_under(holder.text, "root");
    bool ok = mkdir(holder.text, 0700) == 0 && mount("hotstep", holder.text, "tmpfs", 0, "mode=700") == 0 &&
              mount("none", holder.text, NULL, MS_UNBINDABLE, NULL) == 0 && mkdir(v->root.text, 0700) == 0;
    return ok ? HS_OK : hs_fail_os(v->err, holder.text);
}

/* Makes the view the root, and detaches the real tree. */
static hs_status switch_root(view *v) {
    hs_path working_folder;
    if (!getcwd(working_folder.text, sizeof working_folder.text))
        return hs_fail_os(v->err, "the working folder");
    bool was_writable = access(".", W_OK) == 0;
    if (chdir(v->root.text) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0)
        return hs_fail_os(v->err, "cannot change the root");
    if (chdir(working_folder.text) != 0 || (was_writable && access(".", W_OK) != 0))
        return hs_fail_os(v->err, "the working folder can have no overlay");
    return HS_OK;
}

static hs_status build_and_switch(view *v) {
    if (!hs_mount_points(&v->mount_points))
        return hs_fail_os(v->err, "cannot list the mounts");
    HS_TRY(
        hs_layers_open(&v->layers, v->options.scratch, v->options.run_folder, v->options.in_memory, v->err));
    HS_TRY(make_root(v));
    HS_TRY(add_path(v, "/", false));
    HS_TRY(add_real_folders(v));
    HS_TRY(add_sockets(v));
    return switch_root(v);
}

hs_status hs_view_enter(hs_view_options options, hs_read_only_paths *read_only, hs_error *err) {
    *read_only = (hs_read_only_paths){0};
    view v = {.options = options, .read_only = read_only, .err = err};
    hs_status status = build_and_switch(&v);
    hs_layers_close(&v.layers);
    hs_paths_free(&v.mount_points);
    return status;
}
