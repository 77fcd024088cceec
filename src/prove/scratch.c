#include "prove/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { OPEN_FOLDERS = 16 };

hs_status hs_scratch_make(hs_path *folder, hs_error *err) {
    const char *wanted = getenv("TMPDIR"), *parent = wanted && *wanted ? wanted : "/tmp";
    hs_path real;
    if (realpath(parent, real.text)) {
        *folder = hs_path_in(real.text, "hotstep-XXXXXX");
        if (mkdtemp(folder->text))
            return HS_OK;
    }
    folder->text[0] = '\0';
    hs_error_set_os(err, parent);
    hs_error_about(err, "cannot make a scratch folder");
    return HS_ERR_IO;
}

static int unlock(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    if (kind == FTW_D || kind == FTW_DNR)
        chmod(path, status->st_mode | S_IRWXU);
    return 0;
}

static int erase(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void hs_scratch_remove(const char *folder) {
    nftw(folder, unlock, OPEN_FOLDERS, FTW_PHYS);
    nftw(folder, erase, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH);
}
