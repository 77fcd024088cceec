#include "launch/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define RUNS_FOLDER "hotstep-runs"
enum { MAX_NAME_BYTES = 200 }; /* Leaves room under NAME_MAX for the suffix and the number. */

/* Cuts `path` at each slash in turn, and leaves it as it was. */
static hs_status create_parents(char *path, hs_error *err) {
    assert(*path);
    for (char *slash = strchr(path + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool exists = mkdir(path, 0777) == 0 || errno == EEXIST;
        hs_status status = exists ? HS_OK : hs_fail_os(err, path);
        *slash = '/';
        HS_TRY(status);
    }
    return HS_OK;
}

static bool is_empty(DIR *folder) {
    enum { DOT_ENTRIES = 2 }; /* "." and ".." */
    int entries = 0;
    while (entries <= DOT_ENTRIES && readdir(folder))
        entries++;
    return entries <= DOT_ENTRIES;
}

static hs_status create_requested(const char *requested, hs_text *folder, hs_error *err) {
    hs_text_add(folder, requested);
    if (folder->failed)
        return hs_fail_memory(err);
    if (!*requested)
        return hs_fail(err, HS_ERR_USAGE, "-o needs a folder's name");
    HS_TRY(create_parents(folder->at, err));
    if (mkdir(requested, 0777) == 0)
        return HS_OK;
    DIR *existing = errno == EEXIST ? opendir(requested) : NULL;
    if (!existing)
        return hs_fail_os(err, requested);
    bool is_usable = is_empty(existing);
    closedir(existing);
    if (!is_usable)
        return hs_fail(
            err, HS_ERR_USAGE,
            "%s already exists and is not empty; a run is never overwritten, so choose another folder",
            requested);
    return HS_OK;
}

/* Returns the highest number that follows `prefix` in the name of an earlier run, or 0. */
static long max_run_number(const char *prefix) {
    DIR *runs = opendir(RUNS_FOLDER);
    if (!runs)
        return 0;
    long max_number = 0;
    for (const struct dirent *entry = readdir(runs); entry; entry = readdir(runs)) {
        if (!hs_starts_with(entry->d_name, prefix))
            continue;
        long number = strtol(entry->d_name + strlen(prefix), NULL, 10);
        max_number = hs_max(max_number, hs_min(number, INT32_MAX));
    }
    closedir(runs);
    return max_number;
}

static hs_status create_numbered(const char *job_name, const char *suffix, hs_text *folder, hs_error *err) {
    static const char mkdir_failed[] =
        "cannot make a folder under " RUNS_FOLDER " (choose another place with -o)";
    const char *name = basename(job_name);
    size_t stem_len = strlen(name) - (hs_ends_with(name, ".py") ? strlen(".py") : 0);
    hs_text_printf(folder, RUNS_FOLDER "/%.*s%s-", (int)hs_min((int64_t)stem_len, MAX_NAME_BYTES), name,
                   suffix);
    if (folder->failed)
        return hs_fail_memory(err);
    if (mkdir(RUNS_FOLDER, 0777) != 0 && errno != EEXIST)
        return hs_fail_os(err, mkdir_failed);
    size_t prefix_len = folder->len;
    /* mkdir is atomic: of two runs that try the same number, one gets EEXIST and goes on to the next. */
    for (long number = max_run_number(folder->at + strlen(RUNS_FOLDER "/")) + 1;; number++) {
        folder->len = prefix_len;
        hs_text_printf(folder, "%04ld", number);
        if (folder->failed)
            return hs_fail_memory(err);
        if (mkdir(folder->at, 0777) == 0)
            return HS_OK;
        if (errno != EEXIST)
            return hs_fail_os(err, mkdir_failed);
    }
}

hs_status hs_run_folder_create(const char *requested, const char *job_name, const char *suffix,
                               hs_text *folder, hs_error *err) {
    assert(!folder->len);
    if (requested)
        return create_requested(requested, folder, err);
    return create_numbered(job_name, suffix, folder, err);
}
