#include "prove/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

hs_status hs_scratch_create(hs_path *folder, hs_error *err) {
    const char *tmpdir = getenv("TMPDIR");
    const char *parent = tmpdir && *tmpdir ? tmpdir : "/tmp";
    hs_path real_parent;
    if (realpath(parent, real_parent.text)) {
        *folder = hs_path_in(real_parent.text, "hotstep-XXXXXX");
        if (mkdtemp(folder->text))
            return HS_OK;
    }
    folder->text[0] = '\0';
    hs_error_set_os(err, parent);
    hs_error_about(err, "cannot make a scratch folder");
    return HS_ERR_IO;
}

static void remove_at(int parent_fd, const char *name) {
    struct stat status;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    if (!S_ISDIR(status.st_mode)) {
        unlinkat(parent_fd, name, 0);
        return;
    }
    if ((status.st_mode & S_IRWXU) != S_IRWXU) /* An overlay's work folder has mode 000. */
        fchmodat(parent_fd, name, S_IRWXU, 0);
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = fd >= 0 ? fdopendir(fd) : NULL;
    if (stream) {
        for (const struct dirent *entry; (entry = readdir(stream));)
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_at(fd, entry->d_name);
        closedir(stream);
    } else if (fd >= 0) {
        close(fd);
    }
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

void hs_scratch_remove(const char *folder) {
    remove_at(AT_FDCWD, folder);
}
