#include "compare/runs/run_list.h"

#include "base/text.h"
#include "compare/runs/step_change.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Free the run's input on failure too. */
static hs_status open_run(hs_listed_run *run, const char *path, hs_error *err) {
    HS_TRY(hs_input_add(&run->input, path, err));
    run->path = hs_arena_copy(&run->input.arena, hs_slice_of(path));
    if (!run->path)
        return hs_fail_memory(err);
    if (run->input.sources.len && strcmp(path, "-") != 0 &&
        stat(run->input.sources.at->path, &run->source) != 0)
        return hs_fail_os(err, path);
    return HS_OK;
}

static hs_status check_together(const hs_listed_run *a, const hs_listed_run *b, hs_error *err) {
    if (!a->input.sources.len || !b->input.sources.len) /* Reading it will say what is wrong. */
        return HS_OK;
    if (!S_ISREG(a->source.st_mode) || !S_ISREG(b->source.st_mode))
        return hs_fail(err, HS_ERR_USAGE, "%s is a pipe, which cannot be one of several runs; save it first",
                       S_ISREG(a->source.st_mode) ? b->path : a->path);
    if (a->source.st_dev == b->source.st_dev && a->source.st_ino == b->source.st_ino)
        return hs_fail(err, HS_ERR_USAGE,
                       "%s and %s are the same run, which would hide the noise; give each once on its side",
                       a->path, b->path);
    return HS_OK;
}

/* Moves `*run` into the list, and leaves it empty. On failure it is still the caller's. */
static hs_status keep_run(hs_run_list *runs, hs_listed_run *run, hs_error *err) {
    if (runs->len == HS_MAX_RUNS)
        return hs_fail(err, HS_ERR_LIMIT, "diff takes at most %d runs on a side", HS_MAX_RUNS);
    for (size_t i = 0; i < runs->len; i++)
        HS_TRY(check_together(&runs->at[i], run, err));
    if (!hs_vec_push(runs, *run))
        return hs_fail_memory(err);
    *run = (hs_listed_run){0};
    return HS_OK;
}

/* Adds the subfolder if it is a run. Beside traces, only a run folder counts, and one that cannot be listed
 * is no error. */
static hs_status add_subfolder(hs_run_list *runs, const char *path, bool beside_traces, hs_error *err) {
    hs_listed_run run = {0};
    hs_status status = open_run(&run, path, err);
    if (status == HS_OK && (run.input.is_run || !beside_traces))
        status = keep_run(runs, &run, err);
    else if (status == HS_ERR_FORMAT || (status == HS_ERR_IO && beside_traces))
        status = HS_OK;
    hs_input_free(&run.input);
    return status;
}

static hs_status list_subfolders(hs_run_list *runs, const char *folder, bool beside_traces, hs_error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0)
        return errno == ENOMEM ? hs_fail_memory(err) : hs_fail_os(err, folder);
    hs_status status = HS_OK;
    hs_text path = {0};
    for (int i = 0; i < count && status == HS_OK; i++) {
        const char *name = entries[i]->d_name;
        hs_text_clear(&path);
        hs_text_printf(&path, "%s%s%s", folder, hs_ends_with(folder, "/") ? "" : "/", name);
        if (path.failed)
            status = hs_fail_memory(err);
        else if (name[0] != '.' && is_folder(path.at))
            status = add_subfolder(runs, path.at, beside_traces, err);
    }
    hs_text_free(&path);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return status;
}

/* A folder with .json files is one run of per-rank traces, unless it also holds several run folders: then
 * those files are more likely saved answers. */
static hs_status add_path(hs_run_list *runs, const char *path, hs_error *err) {
    hs_listed_run whole = {0};
    hs_run_list inner = {0};
    hs_error whole_err = {0};
    hs_status opened = open_run(&whole, path, &whole_err), status = HS_OK;
    bool has_traces = opened == HS_OK;
    if ((has_traces || opened == HS_ERR_FORMAT) && !whole.input.is_run && is_folder(path))
        status = list_subfolders(&inner, path, has_traces, err);
    if (status != HS_OK)
        goto done;
    if (inner.len >= (has_traces ? 2 : 1)) {
        for (size_t i = 0; i < inner.len && status == HS_OK; i++)
            status = keep_run(runs, &inner.at[i], err);
    } else if (opened == HS_OK) {
        status = keep_run(runs, &whole, err);
    } else {
        *err = whole_err;
        status = opened;
    }
done:
    hs_run_list_free(&inner);
    hs_input_free(&whole.input);
    return status;
}

hs_status hs_run_list_add(hs_run_list *runs, const char *path, hs_error *err) {
    bool is_list = strchr(path, ',') && path[strspn(path, ",")] && access(path, F_OK) != 0;
    if (!is_list)
        return add_path(runs, path, err);
    char *list = strdup(path), *rest;
    if (!list)
        return hs_fail_memory(err);
    hs_status status = HS_OK;
    for (char *item = strtok_r(list, ",", &rest); item && status == HS_OK; item = strtok_r(NULL, ",", &rest))
        status = add_path(runs, item, err);
    free(list);
    return status;
}

void hs_run_list_free(hs_run_list *runs) {
    for (size_t i = 0; i < runs->len; i++)
        hs_input_free(&runs->at[i].input);
    hs_vec_free(runs);
}
