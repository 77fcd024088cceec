/* input.c: lists folders. A folder with an event log in it is a run folder, and its sources are the
 * processes' logs. In any other folder, the sources are the files whose names an importer knows.
 * Nothing that could be a source is left out in silence. */
#include "import/input.h"

#include "import/registry.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LISTED_NAMES = 4 };

static hs_status add_source(hs_input *input, hs_source source, const struct stat *info, hs_error *err) {
    source.path = hs_arena_copy(&input->arena, hs_slice_of(source.path));
    if (!source.path || !hs_vec_push(&input->sources, source))
        return hs_fail_memory(err);
    if (S_ISREG(info->st_mode))
        input->total_bytes += (uint64_t)info->st_size;
    return HS_OK;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool is_source_name(const char *name, bool in_run_folder) {
    if (in_run_folder)
        return hs_ends_with(name, HS_LOG_SUFFIX) && strcmp(name, HS_SYSTEM_LOG) != 0;
    return hs_import_knows_name(name);
}

/* A folder that is being listed. */
typedef struct {
    hs_input *input;
    bool is_run;
    hs_text other_names; /* The first few names that are no trace's. */
    size_t other_count;
    hs_text largest_stacks; /* The path of the largest log of stack samples. */
    struct stat stacks_info;
} listing;

/* `why` has the form of an error message. */
static hs_status add_skipped(hs_input *input, const hs_text *why, hs_error *err) {
    const char *kept = why->failed ? NULL : hs_arena_copy(&input->arena, hs_text_slice(why));
    return kept && hs_vec_push(&input->skipped, kept) ? HS_OK : hs_fail_memory(err);
}

static hs_status skip_file(hs_input *input, const char *path, const char *reason, hs_error *err) {
    hs_text why = {0};
    hs_text_printf(&why, "%s: %s", path, reason);
    hs_status status = add_skipped(input, &why, err);
    hs_text_free(&why);
    return status;
}

static void note_other_name(listing *l, const char *name) {
    if (l->other_count < MAX_LISTED_NAMES)
        hs_text_printf(&l->other_names, "%s%s", l->other_count ? ", " : "", name);
    l->other_count++;
}

static hs_status skip_other_names(listing *l, const char *folder, hs_error *err) {
    if (!l->other_count)
        return HS_OK;
    if (l->other_count > MAX_LISTED_NAMES)
        hs_text_printf(&l->other_names, " and %zu more", l->other_count - MAX_LISTED_NAMES);
    hs_text_printf(&l->other_names, " in %s: only files named .json or .gz are read", folder);
    return add_skipped(l->input, &l->other_names, err);
}

static hs_status add_entry(listing *l, const char *path, const char *name, hs_error *err) {
    hs_input *input = l->input;
    input->torch_imported |= strcmp(name, HS_TORCH_MARK) == 0;
    input->not_attached |= strcmp(name, HS_FAILED_MARK) == 0;
    input->log_failed |= strcmp(name, HS_NO_LOG_MARK) == 0;
    struct stat info;
    if (l->is_run && hs_ends_with(name, HS_STACKS_SUFFIX) && stat(path, &info) == 0 &&
        S_ISREG(info.st_mode) && info.st_size > l->stacks_info.st_size) {
        l->stacks_info = info;
        hs_text_clear(&l->largest_stacks);
        hs_text_add(&l->largest_stacks, path);
    }
    if (!is_source_name(name, l->is_run)) {
        if (!l->is_run)
            note_other_name(l, name);
        return HS_OK;
    }
    if (stat(path, &info) != 0)
        return skip_file(input, path, errno == ENOENT ? "it is a link to nothing" : strerror(errno), err);
    if (!S_ISREG(info.st_mode)) /* Opening a FIFO would wait for a writer. */
        return skip_file(input, path, S_ISDIR(info.st_mode) ? "it is a folder" : "it is not a regular file",
                         err);
    if (strcmp(name, HS_JOB_LOG) == 0)
        return hs_launcher_logs_add(&input->launcher_logs, path, err);
    return add_source(input, (hs_source){.path = path, .found_in_folder = !l->is_run}, &info, err);
}

static hs_status add_folder(hs_input *input, const char *folder, hs_error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return errno == ENOMEM ? hs_fail_memory(err) : hs_fail_os(err, folder);
    listing l = {input};
    for (int i = 0; i < count; i++)
        l.is_run |= hs_ends_with(entries[i]->d_name, HS_LOG_SUFFIX);
    input->is_run |= l.is_run;

    size_t earlier_sources = input->sources.len;
    const char *separator = hs_ends_with(folder, "/") ? "" : "/";
    hs_status status = HS_OK;
    hs_text path = {0};
    for (int i = 0; i < count && status == HS_OK; i++) {
        const char *name = entries[i]->d_name;
        hs_text_clear(&path);
        hs_text_printf(&path, "%s%s%s", folder, separator, name);
        status = path.failed ? hs_fail_memory(err) : add_entry(&l, path.at, name, err);
    }
    if (status == HS_OK)
        status = skip_other_names(&l, folder, err);
    /* A job that never got as far as its model still has its start-up to show. */
    if (status == HS_OK && input->sources.len == earlier_sources && l.stacks_info.st_size &&
        !input->log_failed)
        status = l.largest_stacks.failed
                     ? hs_fail_memory(err)
                     : add_source(input, (hs_source){.path = l.largest_stacks.at}, &l.stacks_info, err);
    hs_text_free(&l.largest_stacks);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    hs_text_free(&path);
    hs_text_free(&l.other_names);
    if (status == HS_OK && !l.is_run && input->sources.len == earlier_sources)
        return hs_fail(err, HS_ERR_FORMAT,
                       "%s: the folder is no run folder and holds no trace (.json or .json.gz)", folder);
    return status;
}

hs_status hs_input_add(hs_input *input, const char *path, hs_error *err) {
    struct stat info;
    int failed = strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &info) : stat(path, &info);
    if (failed)
        return hs_fail_os(err, path);
    if (S_ISDIR(info.st_mode))
        return add_folder(input, path, err);
    return add_source(input, (hs_source){.path = path}, &info, err);
}

hs_status hs_input_load(const hs_input *input, size_t index, const hs_read_options *options, hs_profile **out,
                        hs_error *err) {
    assert(index < input->sources.len);
    *out = NULL;
    hs_profile *profile = hs_profile_new();
    if (!profile)
        return hs_fail_memory(err);
    hs_status status = hs_import_read(input->sources.at[index].path, input->since_ns, options, profile, err);
    if (status == HS_OK && !hs_profile_seal(profile))
        status = hs_fail_memory(err);
    if (status != HS_OK) {
        hs_profile_free(profile);
        return status;
    }
    const hs_launcher_log *launcher = hs_launcher_log_of(&input->launcher_logs, profile);
    if (launcher)
        hs_launcher_log_describe_machine(launcher, profile);
    *out = profile;
    return HS_OK;
}

void hs_input_free(hs_input *input) {
    hs_arena_free(&input->arena);
    hs_vec_free(&input->sources);
    hs_vec_free(&input->skipped);
    hs_launcher_logs_free(&input->launcher_logs);
    *input = (hs_input){0};
}
