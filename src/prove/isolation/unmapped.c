#include "prove/isolation/unmapped.h"

#include "base/clock.h"
#include "prove/isolation/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST_NAME "unmapped"
/* The limits of each of the three walks. A folder of data has too many entries to be worth reading on. */
#define MAX_WALK_NS (250 * HS_MS)
enum { MAX_WALK_ENTRIES = 20000, MAX_FOLDER_ENTRIES = 2000 };
enum { WORKING_FOLDER_DEPTH = 8, NAMED_FOLDER_DEPTH = 2, MOUNT_DEPTH = 4 };

typedef struct {
    hs_paths found;
    hs_paths named;   /* Folders that an argument, a variable or a symbolic link leads to. */
    bool is_near_job; /* Look at files and links too, and inside the user's own folders. */
    int64_t entries_left, deadline_ns;
    bool failed; /* Out of memory. */
} search;

static void add(search *s, hs_paths *list, const char *path) {
    if (!hs_paths_add(list, path))
        s->failed = true;
}

static bool is_mapped(const struct stat *status) {
    return status->st_uid == geteuid() && status->st_gid == getegid();
}

static bool is_system_folder(const char *path) {
    bool is_devices = hs_path_is_within(path, "/dev") && !hs_path_is_within(path, "/dev/shm");
    return is_devices || hs_path_is_within(path, "/proc") || hs_path_is_within(path, "/sys") ||
           hs_path_is_within(path, "/usr") || hs_path_is_within(path, "/etc");
}

/* Notes the nearest folder that exists at or above `name`, which may be an output that is yet to be made. */
static void add_named(search *s, const char *name) {
    hs_path path = hs_path_under(*name == '/' ? "/" : ".", name), real;
    struct stat status;
    while (!realpath(path.text, real.text) || stat(real.text, &status) != 0 || !S_ISDIR(status.st_mode)) {
        char *slash = strrchr(path.text, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
    if (access(real.text, W_OK) == 0)
        add(s, &s->found, real.text);
    add(s, &s->named, real.text);
}

/* `file` holds words that end in NUL. A word is a path, or ends in "=PATH". */
static void add_named_in(search *s, const char *file) {
    hs_paths words = {0};
    if (!hs_paths_read(&words, file, '\0') && errno == ENOMEM)
        s->failed = true;
    for (size_t i = 0; i < words.len; i++) {
        const char *equals = strrchr(words.at[i], '=');
        const char *name = equals ? equals + 1 : words.at[i];
        if (strchr(name, '/'))
            add_named(s, name);
    }
    hs_paths_free(&words);
}

static void visit(search *s, const char *folder, const char *name, hs_paths *next) {
    hs_path path = hs_path_under(folder, name);
    struct stat status;
    if (lstat(path.text, &status) != 0)
        return;
    bool is_folder = S_ISDIR(status.st_mode);
    if (S_ISLNK(status.st_mode) && s->is_near_job)
        add_named(s, path.text);
    if (!is_folder && !(S_ISREG(status.st_mode) && s->is_near_job))
        return;
    if (!is_mapped(&status) && access(path.text, W_OK) == 0)
        add(s, &s->found, path.text);
    if (is_mapped(&status) && !s->is_near_job)
        add(s, &s->found, folder);
    else if (is_folder)
        add(s, next, path.text);
}

static bool may_go_on(const search *s) {
    return !s->failed && s->entries_left > 0 && hs_now_ns() < s->deadline_ns;
}

static void visit_entries(search *s, const char *folder, hs_paths *next) {
    if (!s->is_near_job && (is_system_folder(folder) || !hs_mount_is_writable(folder)))
        return;
    /* A folder with one entry for each user may be too large to read, or unreadable. */
    const char *user = getenv("USER");
    if (user && *user && !strpbrk(user, "/") && *user != '.')
        visit(s, folder, user, next);
    DIR *stream = opendir(folder);
    if (!stream)
        return;
    const struct dirent *entry;
    for (int count = 0; count < MAX_FOLDER_ENTRIES && may_go_on(s) && (entry = readdir(stream)); count++) {
        s->entries_left--;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(s, folder, entry->d_name, next);
    }
    closedir(stream);
}

/* Goes breadth first from the folders of `level`, which it frees. */
static void walk(search *s, hs_paths level, int depth) {
    s->entries_left = MAX_WALK_ENTRIES;
    s->deadline_ns = hs_now_ns() + MAX_WALK_NS;
    for (; depth > 0; depth--) {
        hs_paths next = {0};
        hs_paths_sort(&level);
        for (size_t i = 0; i < level.len && may_go_on(s); i++)
            visit_entries(s, level.at[i], &next);
        hs_paths_free(&level);
        level = next;
    }
    hs_paths_free(&level);
}

static hs_paths take_named(search *s) {
    hs_paths named = s->named;
    s->named = (hs_paths){0};
    return named;
}

hs_status hs_unmapped_save(const char *scratch, hs_error *err) {
    search s = {.is_near_job = true};
    add_named(&s, ".");
    walk(&s, take_named(&s), WORKING_FOLDER_DEPTH);
    add_named_in(&s, "/proc/self/cmdline"); /* The job's arguments are among hotstep's. */
    add_named_in(&s, "/proc/self/environ");
    walk(&s, take_named(&s), NAMED_FOLDER_DEPTH);
    hs_paths mount_points = {0};
    hs_status status = hs_mount_points(&mount_points) ? HS_OK : hs_fail_os(err, "cannot list the mounts");
    s.is_near_job = false;
    walk(&s, mount_points, MOUNT_DEPTH);

    hs_text list = {.failed = s.failed};
    hs_paths_sort(&s.found);
    for (size_t i = 0; i < s.found.len; i++)
        hs_text_append(&list, (hs_slice){s.found.at[i], strlen(s.found.at[i]) + 1});
    if (status == HS_OK)
        status = hs_text_save(&list, hs_path_under(scratch, LIST_NAME).text, err);
    hs_text_free(&list);
    hs_paths_free(&s.found);
    hs_paths_free(&s.named);
    return status;
}

hs_status hs_unmapped_load(const char *scratch, hs_paths *paths, hs_error *err) {
    hs_path list = hs_path_under(scratch, LIST_NAME);
    return hs_paths_read(paths, list.text, '\0') || errno == ENOENT ? HS_OK : hs_fail_os(err, list.text);
}
