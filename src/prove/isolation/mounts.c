#include "prove/isolation/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* From <linux/mount.h>, which is newer than the systems that wheels are built on. These system calls have the
 * same numbers on every architecture. */
enum { SYS_OPEN_TREE = 428, SYS_MOVE_MOUNT = 429, SYS_MOUNT_SETATTR = 442 };
enum { TREE_CLONE = 1, TREE_RECURSIVE = 0x8000, MOVE_FROM_FD = 4, ATTRIBUTE_READ_ONLY = 1 };

typedef struct {
    uint64_t set, clear, propagation, userns_fd;
} mount_attributes;

/* Decodes, in place, the \ooo that stands for a blank or a backslash. */
static const char *unescape(char *field) {
    char *out = field;
    for (const char *in = field; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return field;
}

bool hs_mount_points(hs_paths *points) {
    enum { MOUNT_POINT_FIELD = 5 };
    hs_paths lines = {0};
    bool ok = hs_paths_read(&lines, "/proc/self/mountinfo", '\n');
    for (size_t i = 0; ok && i < lines.len; i++) {
        char *rest = lines.at[i], *field = NULL;
        for (int number = 1; number <= MOUNT_POINT_FIELD; number++)
            field = strsep(&rest, " ");
        if (field)
            ok = hs_paths_add(points, unescape(field));
    }
    hs_paths_free(&lines);
    hs_paths_sort(points);
    return ok;
}

bool hs_mount_is_writable(const char *path) {
    int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct statfs status;
    bool is_writable =
        fstatfs(fd, &status) == 0 && !(status.f_flags & ST_RDONLY) && status.f_type != AUTOFS_SUPER_MAGIC;
    close(fd);
    return is_writable;
}

/* Returns a descriptor of a copy of the mount, which is attached nowhere and ends when that is closed. */
static int clone_tree(const char *path, int flags) {
    flags |= TREE_CLONE | O_CLOEXEC | AT_NO_AUTOMOUNT | AT_SYMLINK_NOFOLLOW;
    return (int)syscall(SYS_OPEN_TREE, AT_FDCWD, path, flags);
}

bool hs_mount_has_locked_children(const char *folder) {
    int tree = clone_tree(folder, 0);
    if (tree < 0)
        return errno == EINVAL;
    close(tree);
    return false;
}

static bool bind_tree(const char *source, const char *target, mount_attributes attributes) {
    int tree = clone_tree(source, TREE_RECURSIVE);
    if (tree < 0)
        return false;
    bool ok = syscall(SYS_MOUNT_SETATTR, tree, "", AT_EMPTY_PATH | TREE_RECURSIVE, &attributes,
                      sizeof attributes) == 0 &&
              syscall(SYS_MOVE_MOUNT, tree, "", AT_FDCWD, target, MOVE_FROM_FD) == 0;
    close(tree);
    return ok;
}

bool hs_mount_bind(const char *source, const char *target) {
    return bind_tree(source, target, (mount_attributes){0});
}

bool hs_mount_bind_read_only(const char *source, const char *target) {
    return bind_tree(source, target, (mount_attributes){.set = ATTRIBUTE_READ_ONLY});
}

/* redirect_dir lets a lower folder be renamed, and metacopy lets a file be renamed without a copy. Both keep
 * their state in trusted.* attributes, which nothing in a user namespace can set. */
static const char *features_for(const char *work) {
    bool is_trusted = setxattr(work, "trusted.hotstep", "", 0, 0) == 0;
    return is_trusted ? "redirect_dir=on,metacopy=on" : "userxattr";
}

bool hs_mount_overlay(const char *lower, const char *upper, const char *work, const char *target) {
    enum { LOWER, UPPER, WORK, FOLDERS };
    const char *paths[FOLDERS] = {lower, upper, work};
    int fds[FOLDERS], opened = 0;
    while (opened < FOLDERS && (fds[opened] = open(paths[opened], O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0)
        opened++;
    bool ok = opened == FOLDERS;
    if (ok) {
        /* Descriptors name the folders, since commas and colons in a path would be taken for separators.
         * Without "volatile", unmounting would sync the whole file system that holds `upper`. */
        char options[256];
        snprintf(options, sizeof options,
                 "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,"
                 "index=off,volatile,%s",
                 fds[LOWER], fds[UPPER], fds[WORK], features_for(work));
        ok = mount("hotstep", target, "overlay", hs_mount_is_writable(lower) ? 0 : MS_RDONLY, options) == 0;
    }
    while (opened > 0)
        close(fds[--opened]);
    return ok;
}
