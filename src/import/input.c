#include "import/input.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static hs_status add_source(hs_input *input, hs_source source, const struct stat *info, hs_error *err) {
    source.path = hs_arena_copy(&input->arena, hs_slice_of(source.path));
    if (!source.path || !hs_vec_push(&input->sources, source))
        return hs_fail_memory(err);
    input->total_bytes += S_ISREG(info->st_mode) ? (uint64_t)info->st_size : 0;
    return HS_OK;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool is_trace_name(const char *name) {
    return hs_ends_with(name, ".json") || hs_ends_with(name, ".gz");
}

static hs_status add_entry(hs_input *input, const char *path, const char *name, bool is_run, hs_error *err) {
    struct stat info;
    if (strcmp(name, HS_JOB_LOG) == 0)
        return hs_launches_add(&input->launches, path, err);
    input->torch_imported |= strcmp(name, HS_TORCH_MARK) == 0;
    input->not_attached |= strcmp(name, HS_FAILED_MARK) == 0;
    if (!(is_run ? hs_ends_with(name, HS_LOG_SUFFIX) && strcmp(name, HS_SYSTEM_LOG) != 0
                 : is_trace_name(name)))
        return HS_OK;
    if (stat(path, &info) != 0)
        return hs_fail_os(err, path);
    return S_ISDIR(info.st_mode) ? HS_OK : add_source(input, (hs_source){path, is_run, !is_run}, &info, err);
}

static hs_status add_folder(hs_input *input, const char *folder, hs_error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return errno == ENOMEM ? hs_fail_memory(err) : hs_fail_os(err, folder);
    bool is_run = false;
    for (int i = 0; i < count; i++)
        is_run |= hs_ends_with(entries[i]->d_name, HS_LOG_SUFFIX);
    input->is_run |= is_run;

    size_t known = input->sources.len;
    hs_status status = HS_OK;
    hs_text path = {0};
    for (int i = 0; i < count; i++) {
        hs_text_clear(&path);
        hs_text_printf(&path, "%s%s%s", folder, hs_ends_with(folder, "/") ? "" : "/", entries[i]->d_name);
        if (status == HS_OK)
            status = path.failed ? hs_fail_memory(err)
                                 : add_entry(input, path.at, entries[i]->d_name, is_run, err);
        free(entries[i]);
    }
    free((void *)entries);
    hs_text_free(&path);
    if (status == HS_OK && !is_run && input->sources.len == known)
        return hs_fail(err, HS_ERR_FORMAT,
                       "%s: the folder is no run folder and holds no trace (.json or .json.gz)", folder);
    return status;
}

hs_status hs_input_add(hs_input *input, const char *path, hs_error *err) {
    struct stat info;
    if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &info) : stat(path, &info)) != 0)
        return hs_fail_os(err, path);
    return S_ISDIR(info.st_mode)
               ? add_folder(input, path, err)
               : add_source(input, (hs_source){.path = path, .is_log = hs_ends_with(path, HS_LOG_SUFFIX)},
                            &info, err);
}

static hs_status read_trace(const char *path, const hs_read_options *options, hs_profile *profile,
                            hs_error *err) {
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hs_fail_os(err, path);
    hs_status status = hs_trace_read(fd, options, profile, err);
    if (status != HS_OK)
        hs_error_about(err, is_stdin ? "standard input" : path);
    if (!is_stdin)
        close(fd);
    return status;
}

hs_status hs_input_load(const hs_input *input, size_t index, const hs_read_options *options, hs_profile **out,
                        hs_error *err) {
    const hs_source *source = &input->sources.at[index];
    *out = NULL;
    hs_profile *profile = hs_profile_new();
    if (!profile)
        return hs_fail_memory(err);
    hs_status status = source->is_log
                           ? hs_recording_read(source->path, input->since_ns, options, profile, err)
                           : read_trace(source->path, options, profile, err);
    if (status == HS_OK && !hs_profile_seal(profile))
        status = hs_fail_memory(err);
    if (status == HS_OK)
        *out = profile;
    else
        hs_profile_free(profile);
    return status;
}

void hs_input_free(hs_input *input) {
    hs_arena_free(&input->arena);
    hs_vec_free(&input->sources);
    hs_launches_free(&input->launches);
    *input = (hs_input){0};
}
