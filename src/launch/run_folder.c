#include "launch/launch.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define RUNS "hotstep-runs"

static hs_status make_parents(char *path, hs_error *err) {
    for (char *slash = strchr(path + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        hs_status status = mkdir(path, 0777) == 0 || errno == EEXIST ? HS_OK : hs_fail_os(err, path);
        *slash = '/';
        HS_TRY(status);
    }
    return HS_OK;
}

static hs_status make_wanted(char *path, hs_error *err) {
    HS_TRY(make_parents(path, err));
    if (mkdir(path, 0777) == 0)
        return HS_OK;
    DIR *folder = errno == EEXIST ? opendir(path) : NULL;
    if (!folder)
        return hs_fail_os(err, path);
    int entries = 0;
    while (entries <= 2 && readdir(folder))
        entries++;
    closedir(folder);
    return entries <= 2 ? HS_OK
                        : hs_fail(err, HS_ERR_USAGE,
                                  "%s already exists and is not empty; a run is never overwritten, so choose "
                                  "another folder",
                                  path);
}

static long last_number(const char *prefix) {
    long last = 0;
    DIR *runs = opendir(RUNS);
    for (const struct dirent *entry; runs && (entry = readdir(runs));)
        if (hs_starts_with(entry->d_name, prefix))
            last = hs_max(last, hs_min(strtol(entry->d_name + strlen(prefix), NULL, 10), INT32_MAX));
    if (runs)
        closedir(runs);
    return last;
}

hs_status hs_make_run_folder(const char *wanted, const char *job_name, const char *suffix, hs_text *folder,
                             hs_error *err) {
    if (wanted) {
        hs_text_add(folder, wanted);
        return folder->failed ? hs_fail_memory(err)
               : *wanted      ? make_wanted(folder->at, err)
                              : hs_fail(err, HS_ERR_USAGE, "-o needs a folder's name");
    }
    const char *name = basename(job_name);
    hs_text_printf(folder, RUNS "/%.*s%s-",
                   (int)hs_min((int64_t)strlen(name) - (hs_ends_with(name, ".py") ? 3 : 0), 200), name,
                   suffix);
    if (folder->failed)
        return hs_fail_memory(err);
    size_t prefix_len = folder->len;
    bool usable = mkdir(RUNS, 0777) == 0 || errno == EEXIST;
    /* Making the folder is what claims a number, so two runs at once cannot share one. */
    for (long number = usable ? last_number(folder->at + strlen(RUNS "/")) + 1 : 0; usable; number++) {
        folder->len = prefix_len;
        hs_text_printf(folder, "%04ld", number);
        if (folder->failed)
            return hs_fail_memory(err);
        if (mkdir(folder->at, 0777) == 0)
            return HS_OK;
        usable = errno == EEXIST;
    }
    return hs_fail_os(err, "cannot make a folder under " RUNS " (choose another place with -o)");
}
