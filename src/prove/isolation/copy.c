#include "prove/isolation/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static mode_t own_access(const char *path) {
    return (access(path, R_OK) == 0 ? S_IRUSR : 0) | (access(path, W_OK) == 0 ? S_IWUSR : 0) |
           (access(path, X_OK) == 0 ? S_IXUSR : 0);
}

static bool copy_permissions(const char *real, const char *copy) {
    struct stat status;
    if (stat(real, &status) != 0)
        return true;
    mode_t mode = status.st_mode & ALLPERMS;
    if (geteuid() != 0)
        mode = (mode & ~(mode_t)S_IRWXU) | own_access(real);
    else if (chown(copy, status.st_uid, status.st_gid) != 0 && errno != EINVAL) /* EINVAL: an unmapped id. */
        return false;
    return chmod(copy, mode) == 0;
}

bool hs_copy_folder(const char *real, const char *copy) {
    if (mkdir(copy, 0777) != 0)
        return errno == EEXIST;
    return copy_permissions(real, copy);
}

static bool copy_contents(int from, int to) {
    struct stat status;
    if (fstat(from, &status) != 0)
        return false;
    ssize_t sent;
    do
        sent = sendfile(to, from, NULL, 64 * HS_MIB);
    while (sent > 0);
    return sent == 0 && futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

bool hs_copy_file(const char *real, const char *source, const char *copy) {
    int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return false;
    int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = to >= 0 && copy_contents(from, to) && copy_permissions(real, copy);
    int os_error = errno;
    close(from);
    if (to >= 0)
        close(to);
    if (to >= 0 && !ok)
        unlink(copy);
    errno = os_error;
    return ok;
}

bool hs_copy_symlink(const char *real, const char *copy) {
    char target[PATH_MAX];
    ssize_t len = readlink(real, target, sizeof target - 1);
    if (len < 0)
        return false;
    target[len] = '\0';
    return symlink(target, copy) == 0;
}
