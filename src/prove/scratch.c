#include "prove/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_OPEN_FOLDERS = 16 };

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

static int make_folder_writable(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)position;
    if (type == FTW_D || type == FTW_DNR)
        chmod(path, status->st_mode | S_IRWXU);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

void hs_scratch_remove(const char *folder) {
    nftw(folder, make_folder_writable, MAX_OPEN_FOLDERS, FTW_PHYS);
    nftw(folder, remove_entry, MAX_OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH);
}
