#include "prove/isolation/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* From <linux/landlock.h>, which is newer than the systems that wheels are built on. These system calls have
 * the same numbers on every architecture. */
enum { SYS_CREATE_RULESET = 444, SYS_ADD_RULE = 445, SYS_RESTRICT_SELF = 446 };
enum { CREATE_RULESET_VERSION = 1, RULE_PATH_BENEATH = 1 };
enum {
    ACCESS_WRITE_FILE = 1 << 1,
    ACCESS_REMOVE = 0x3 << 4, /* A folder, a file. */
    ACCESS_MAKE = 0x7f << 6,  /* One bit for each type of file. */
    ACCESS_REFER = 1 << 13,
    ACCESS_TRUNCATE = 1 << 14,
};

typedef struct __attribute__((packed)) {
    uint64_t allowed_access;
    int32_t parent_fd;
} path_beneath;

int hs_landlock_abi(void) {
    return (int)syscall(SYS_CREATE_RULESET, NULL, 0, CREATE_RULESET_VERSION);
}

static bool allow(int ruleset, const char *folder, uint64_t access) {
    path_beneath rule = {access, open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return errno == ENOENT || errno == ENOTDIR;
    bool ok = syscall(SYS_ADD_RULE, ruleset, RULE_PATH_BENEATH, &rule, 0) == 0;
    close(rule.parent_fd);
    return ok;
}

hs_status hs_landlock_enter(const hs_paths *real_folders, hs_error *err) {
    int abi = hs_landlock_abi();
    uint64_t access = ACCESS_WRITE_FILE | ACCESS_REMOVE | ACCESS_MAKE;
    if (abi >= HS_LANDLOCK_ABI_REFER)
        access |= ACCESS_REFER;
    if (abi >= HS_LANDLOCK_ABI_TRUNCATE)
        access |= ACCESS_TRUNCATE;
    int ruleset = (int)syscall(SYS_CREATE_RULESET, &access, sizeof access, 0);
    if (ruleset < 0)
        return hs_fail_os(err, "Landlock");
    bool ok = true;
    for (size_t i = 0; ok && i < real_folders->len; i++)
        ok = allow(ruleset, real_folders->at[i], access);
    ok = ok && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_RESTRICT_SELF, ruleset, 0) == 0;
    hs_status status = ok ? HS_OK : hs_fail_os(err, "Landlock");
    close(ruleset);
    return status;
}
