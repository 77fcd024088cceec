#include "prove/isolation/paths.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

bool hs_paths_add(hs_paths *paths, const char *path) {
    char *copy = strdup(path);
    if (copy && hs_vec_push(paths, copy))
        return true;
    free(copy);
    errno = ENOMEM;
    return false;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void hs_paths_sort(hs_paths *paths) {
    if (!paths->len)
        return;
    qsort((void *)paths->at, paths->len, sizeof *paths->at, compare_paths);
    size_t kept = 1;
    for (size_t i = 1; i < paths->len; i++) {
        if (strcmp(paths->at[i], paths->at[kept - 1]) == 0)
            free(paths->at[i]);
        else
            paths->at[kept++] = paths->at[i];
    }
    paths->len = kept;
}

void hs_paths_free(hs_paths *paths) {
    for (size_t i = 0; i < paths->len; i++)
        free(paths->at[i]);
    hs_vec_free(paths);
}

bool hs_paths_list(hs_paths *names, const char *folder) {
    DIR *stream = opendir(folder);
    if (!stream)
        return false;
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ok = hs_paths_add(names, entry->d_name);
    }
    ok = ok && errno == 0;
    closedir(stream);
    return ok;
}

bool hs_paths_read(hs_paths *records, const char *file, char delimiter) {
    FILE *stream = fopen(file, "re");
    if (!stream)
        return false;
    char *record = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (ssize_t len; ok && (len = getdelim(&record, &capacity, delimiter, stream)) > 0;) {
        if (record[len - 1] == delimiter)
            record[len - 1] = '\0';
        ok = hs_paths_add(records, record);
    }
    ok = ok && feof(stream);
    free(record);
    fclose(stream);
    return ok;
}

hs_path hs_path_under(const char *folder, const char *path) {
    if (!*folder)
        return (hs_path){0};
    return hs_path_in(strcmp(folder, "/") == 0 ? "" : folder, path + strspn(path, "/"));
}

bool hs_path_is_within(const char *path, const char *folder) {
    size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '/' || path[len] == '\0');
}
