#include "prove/isolation/namespaces.h"

#include "base/text.h"
#include "system/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

/* The kernel takes an id map only as a single write. */
static bool write_proc_file(pid_t pid, const char *name, const char *contents) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = write(fd, contents, strlen(contents)) >= 0;
    close(fd);
    return ok;
}

static hs_status fail_to_unshare(hs_error *err) {
    if (errno == ENOSPC)
        return hs_fail(err, HS_ERR_LIMIT, "user.max_user_namespaces or user.max_mnt_namespaces forbids it");
    return hs_fail_os(err, "cannot make a user namespace");
}

static hs_status enter_as_user(hs_error *err) {
    char uid_map[32], gid_map[32];
    snprintf(uid_map, sizeof uid_map, "%u %u 1", geteuid(), geteuid());
    snprintf(gid_map, sizeof gid_map, "%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
        return fail_to_unshare(err);
    bool ok = write_proc_file(getpid(), "setgroups", "deny") &&
              write_proc_file(getpid(), "uid_map", uid_map) && write_proc_file(getpid(), "gid_map", gid_map);
    return ok ? HS_OK : hs_fail_os(err, "cannot map ids into a user namespace");
}

/* Maps every id of this process's user namespace to itself in that of `pid`. */
static bool map_all_ids(pid_t pid, const char *map_name) {
    enum { FIRST_ID, OUTER_ID, COUNT, COLUMNS };
    hs_proc_file own_map;
    if (!hs_procfs_read(&own_map, "/proc/self/%s", map_name))
        return false;
    hs_text map = {0};
    for (char *rest = own_map.text; rest;) {
        int64_t range[COLUMNS];
        if (hs_procfs_parse_numbers(strsep(&rest, "\n"), range, COLUMNS) == COLUMNS)
            hs_text_printf(&map, "%" PRId64 " %" PRId64 " %" PRId64 "\n", range[FIRST_ID], range[FIRST_ID],
                           range[COUNT]);
    }
    bool ok = !map.failed && write_proc_file(pid, map_name, hs_text_string(&map));
    hs_text_free(&map);
    return ok;
}

/* Only a process outside a user namespace can map more than one id into it. So a child stays outside, and
 * writes the maps once the pipe is closed. */
static hs_status enter_as_root(hs_error *err) {
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) != 0)
        return hs_fail_os(err, "pipe");
    pid_t self = getpid();
    pid_t mapper = fork();
    if (mapper == 0) {
        char byte;
        close(ready[1]);
        bool mapped =
            read(ready[0], &byte, 1) == 0 && map_all_ids(self, "uid_map") && map_all_ids(self, "gid_map");
        _exit(mapped ? 0 : 1);
    }
    bool unshared = mapper > 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0;
    hs_status status = unshared ? HS_OK : fail_to_unshare(err);
    close(ready[0]);
    close(ready[1]);
    int wait_status = -1;
    while (mapper > 0 && waitpid(mapper, &wait_status, 0) < 0 && errno == EINTR)
        continue;
    if (status == HS_OK && wait_status != 0)
        return hs_fail(err, HS_ERR_IO, "cannot map root's ids into a user namespace");
    return status;
}

hs_status hs_namespaces_enter(hs_error *err) {
    if (unshare(CLONE_NEWNS) != 0)
        HS_TRY(geteuid() == 0 ? enter_as_root(err) : enter_as_user(err));
    if (mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return hs_fail_os(err, "cannot mount in a namespace");
    return HS_OK;
}
