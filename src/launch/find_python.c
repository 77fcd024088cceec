#include "launch/launch.h"

#include <glob.h>
#include <limits.h>
#include <unistd.h>

/* The folder that this program lies in; empty if that cannot be told. */
static void own_folder(char folder[PATH_MAX]) {
    ssize_t len = readlink("/proc/self/exe", folder, PATH_MAX - 1);
    char *slash = len > 0 ? memrchr(folder, '/', (size_t)len) : NULL;
    *(slash ? slash : folder) = '\0';
}

static bool try_python(hs_text *path, const char *folder, const char *name) {
    if (!folder || !*folder)
        return false;
    hs_text_printf(path, "%s/%s", folder, name);
    if (!path->failed && access(path->at, X_OK) == 0)
        return true;
    hs_text_clear(path);
    return false;
}

void hs_find_python(hs_home home, hs_text *path) {
    char folder[PATH_MAX];
    own_folder(folder);
    if (home.python)
        hs_text_add(path, home.python);
    else if (!try_python(path, getenv("VIRTUAL_ENV"), "bin/python") &&
             !try_python(path, getenv("CONDA_PREFIX"), "bin/python") && !try_python(path, folder, "python") &&
             !try_python(path, folder, "python3"))
        hs_text_add(path, "python3");
}

hs_status hs_find_package(hs_home home, hs_text *path, hs_error *err) {
    if (home.package) {
        hs_text_add(path, home.package);
        return HS_OK;
    }
    /* pip puts the program in PREFIX/bin and the package under PREFIX/lib; with --target, beside bin. */
    char folder[PATH_MAX];
    own_folder(folder);
    hs_text pattern = {0};
    for (const char *at = folder; *at; at++)
        hs_text_printf(&pattern, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
    hs_text_add(&pattern, "/../{lib*/python" HS_PYTHON_VERSION "*/*-packages/,}hotstep/_boot");
    glob_t found = {0};
    if (!pattern.failed && glob(pattern.at, GLOB_BRACE, NULL, &found) == 0)
        hs_text_append(path, (hs_slice){found.gl_pathv[0], strlen(found.gl_pathv[0]) - strlen("/_boot")});
    globfree(&found);
    hs_text_free(&pattern);
    return path->len
               ? HS_OK
               : hs_fail(
                     err, HS_ERR_IO,
                     "cannot find hotstep's Python package beside this program; use `python -m hotstep run`");
}
