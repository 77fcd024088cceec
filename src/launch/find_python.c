#include "launch/find_python.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Writes the folder that holds this executable, or an empty string if /proc does not say. */
static void get_executable_folder(char folder[PATH_MAX]) {
    ssize_t len = readlink("/proc/self/exe", folder, PATH_MAX - 1);
    char *slash = len > 0 ? memrchr(folder, '/', (size_t)len) : NULL;
    if (slash)
        *slash = '\0';
    else
        folder[0] = '\0';
}

/* If FOLDER/NAME is executable, leaves that path in `path` and returns true. `folder` may be NULL. */
static bool try_python(hs_text *path, const char *folder, const char *name) {
    if (!folder || !*folder)
        return false;
    hs_text_printf(path, "%s/%s", folder, name);
    if (!path->failed && access(path->at, X_OK) == 0)
        return true;
    hs_text_clear(path);
    return false;
}

void hs_find_python(hs_install_paths install, hs_text *path) {
    assert(!path->len);
    if (install.python) {
        hs_text_add(path, install.python);
        return;
    }
    char folder[PATH_MAX];
    get_executable_folder(folder);
    bool found = try_python(path, getenv("VIRTUAL_ENV"), "bin/python") ||
                 try_python(path, getenv("CONDA_PREFIX"), "bin/python") ||
                 try_python(path, folder, "python") || try_python(path, folder, "python3");
    if (!found)
        hs_text_add(path, "python3");
}

static void append_glob_escaped(hs_text *pattern, const char *literal) {
    for (const char *at = literal; *at; at++)
        hs_text_printf(pattern, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
}

hs_status hs_find_package(hs_install_paths install, hs_text *path, hs_error *err) {
    assert(!path->len);
    if (install.package) {
        hs_text_add(path, install.package);
        return HS_OK;
    }
    /* pip puts the executable in PREFIX/bin, and the package under PREFIX/lib; with --target, beside bin. */
    char folder[PATH_MAX];
    get_executable_folder(folder);
    hs_text pattern = {0};
    append_glob_escaped(&pattern, folder);
    hs_text_add(&pattern, "/../{lib*/python" HS_PYTHON_VERSION "*/*-packages/,}hotstep/_boot");
    glob_t found = {0};
    if (!pattern.failed && glob(pattern.at, GLOB_BRACE, NULL, &found) == 0) {
        const char *boot_folder = found.gl_pathv[0];
        hs_text_append(path, (hs_slice){boot_folder, strlen(boot_folder) - strlen("/_boot")});
    }
    globfree(&found);
    hs_text_free(&pattern);
    if (!path->len)
        return hs_fail(
            err, HS_ERR_IO,
            "cannot find hotstep's Python package beside this program; use `python -m hotstep run`");
    return HS_OK;
}
